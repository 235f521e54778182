// Messages between the tuner and a worker process: words with tabs between them, a line each.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gemmsmith::io {

using Message = std::vector<std::string>;

/// One end of a socket, which it closes.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Tabs and line ends within a word become blanks. If the other side has gone, `receive` will tell.
  void send(const Message& message) const;
  /// Whether `receive` has something to start on, after waiting at most this long.
  [[nodiscard]] bool is_ready(int milliseconds) const;
  /// Returns nothing once the other side has gone.
  std::optional<Message> receive();

 private:
  int socket_;
  std::string received_;
};

}  // namespace gemmsmith::io
