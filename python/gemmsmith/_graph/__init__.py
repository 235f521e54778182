"""The pass over Inductor's graphs that fuses a layer's steps into our calls, and the back end around it."""
