#pragma once

// The library hides every symbol that does not carry this mark.
#define GEMMSMITH_API __attribute__((visibility("default")))
