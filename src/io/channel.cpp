#include "io/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/text.hpp"

namespace gemmsmith::io {

Channel::~Channel() { ::close(socket_); }

void Channel::send(const Message& message) const {
  std::string line;
  for (const std::string& word : message) {
    for (const char letter : word) line += letter == '\t' || letter == '\n' ? ' ' : letter;
    line += '\t';
  }
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

bool Channel::is_ready(int milliseconds) const {
  pollfd wanted{.fd = socket_, .events = POLLIN};
  return !received_.empty() || ::poll(&wanted, 1, milliseconds) > 0;
}

std::optional<Message> Channel::receive() {
  while (received_.find('\n') == std::string::npos) {
    std::array<char, 16384> chunk{};
    const ssize_t size = ::read(socket_, chunk.data(), chunk.size());
    if (size == 0 || (size < 0 && errno != EINTR)) return std::nullopt;
    if (size > 0) received_.append(chunk.data(), size);
  }
  std::string_view rest = received_;
  Message message;
  for (std::string_view line = take_until(rest, '\n'); !line.empty();)
    message.emplace_back(take_until(line, '\t'));
  received_.erase(0, received_.size() - rest.size());
  return message;
}

}  // namespace gemmsmith::io
