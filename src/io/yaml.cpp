// libyaml's own loader knows neither merge keys nor limits, so the tree is built from its parser's events.
#include "io/yaml.hpp"

#include <yaml.h>

#include <algorithm>
#include <map>
#include <new>
#include <set>
#include <utility>

#include "core/refuse.hpp"

namespace gemmsmith::io {
namespace {

using Kind = YamlNode::Kind;

constexpr int kMostLevels = 32;
constexpr std::size_t kMostValues = 1'000'000;
constexpr std::size_t kMostCopiedBytes = std::size_t{128} << 20;

std::string text_of(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

class Loader {
 public:
  explicit Loader(std::string_view text) : text_(text) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_encoding(&parser_, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text.data()), text.size());
  }
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  void load(const std::function<void(YamlNode, bool)>& take) {
    while (advance() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      const bool is_list = advance() == YAML_SEQUENCE_START_EVENT;
      if (!is_list) take(node(0), false);
      for (values_ = 0; is_list && advance() != YAML_SEQUENCE_END_EVENT; values_ = 0) take(node(1), true);
    }
  }

 private:
  [[nodiscard]] std::int64_t line() const { return static_cast<std::int64_t>(event_.start_mark.line) + 1; }

  [[noreturn]] void fail(const std::string& cause) const { throw YamlError(line(), cause); }

  yaml_event_type_t advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    if (parser_.error == YAML_MEMORY_ERROR) throw std::bad_alloc();
    // A bad character is reported by its offset alone.
    const std::int64_t lines_before = parser_.error == YAML_READER_ERROR
                                          ? std::ranges::count(text_.substr(0, parser_.problem_offset), '\n')
                                          : static_cast<std::int64_t>(parser_.problem_mark.line);
    std::string cause = fmt::format("not valid YAML: {}", parser_.problem);
    if (parser_.context != nullptr && parser_.context_mark.line != parser_.problem_mark.line)
      cause += fmt::format(" {} from line {}", parser_.context, parser_.context_mark.line + 1);
    throw YamlError(lines_before + 1, cause);
  }

  void count_value(int level) {
    if (level > kMostLevels) fail(fmt::format("is nested deeper than the limit of {} levels", kMostLevels));
    if (++values_ > kMostValues) fail(fmt::format("an entry passes the limit of {} values", kMostValues));
  }

  /// A few lines of aliases to aliases can stand for billions of values.
  void count_copy(const YamlNode& original, int level) {
    count_value(level);
    copied_bytes_ += sizeof original + original.key.size() + original.text.size();
    if (copied_bytes_ > kMostCopiedBytes)
      fail(fmt::format("anchors and aliases expand past the limit of {} MiB", kMostCopiedBytes >> 20));
    for (const YamlNode& child : original.children) count_copy(child, level + 1);
  }

  YamlNode alias(int level) {
    const std::string name = text_of(event_.data.alias.anchor);
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) fail(fmt::format("the alias {} has no anchor before it", excerpt(name)));
    count_copy(found->second, level);
    YamlNode copy = found->second;
    copy.line = line();
    return copy;
  }

  /// The node that starts with the current event.
  YamlNode node(int level) {
    if (event_.type == YAML_ALIAS_EVENT) return alias(level);
    count_value(level);
    YamlNode made{.line = line()};
    std::string anchor;
    if (event_.type == YAML_SCALAR_EVENT) {
      anchor = text_of(event_.data.scalar.anchor);
      made.text.assign(reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length);
    } else if (event_.type == YAML_SEQUENCE_START_EVENT) {
      anchor = text_of(event_.data.sequence_start.anchor);
      made.kind = Kind::list;
      made.text = "[...]";
      while (advance() != YAML_SEQUENCE_END_EVENT) made.children.push_back(node(level + 1));
    } else {
      anchor = text_of(event_.data.mapping_start.anchor);
      made.kind = Kind::mapping;
      made.text = "{...}";
      made.children = members(level + 1);
    }
    if (!anchor.empty()) {
      count_copy(made, level);
      anchors_[anchor] = made;
    }
    return made;
  }

  std::vector<YamlNode> members(int level) {
    std::vector<YamlNode> own;
    std::vector<YamlNode> bases;
    while (advance() != YAML_MAPPING_END_EVENT) {
      std::string key = node(level).text;
      advance();
      YamlNode value = node(level);
      if (key != "<<") {
        own.emplace_back(std::move(value)).key = std::move(key);
      } else if (value.kind == Kind::list) {
        std::ranges::move(value.children, std::back_inserter(bases));
      } else {
        bases.push_back(std::move(value));
      }
    }
    if (!bases.empty()) merge(own, bases);
    return own;
  }

  /// Own keys win over merged ones, and an earlier base over a later one.
  static void merge(std::vector<YamlNode>& own, std::vector<YamlNode>& bases) {
    std::set<std::string> keys;
    for (const YamlNode& member : own) keys.insert(member.key);
    // Fields takes the last of two spellings of a name, so the winners must end up last.
    std::ranges::reverse(own);
    for (YamlNode& base : bases) {
      if (base.kind != Kind::mapping) throw YamlError(base.line, "<< takes a mapping, or a list of them");
      std::ranges::reverse(base.children);
      for (YamlNode& member : base.children) {
        if (keys.insert(member.key).second) own.push_back(std::move(member));
      }
    }
    std::ranges::reverse(own);
  }

  std::string_view text_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, YamlNode> anchors_;
  std::size_t values_ = 0;
  std::size_t copied_bytes_ = 0;
};

}  // namespace

Fields YamlNode::fields() const {
  Fields members;
  for (const YamlNode& child : children) members.add(child.key, child.text);
  return members;
}

void parse_yaml(std::string_view text, const std::function<void(YamlNode, bool)>& take) {
  if (!text.empty()) Loader(text).load(take);
}

std::string without_empty_pairs(std::string_view line) {
  constexpr std::string_view kEmptyPair = ", : ";
  std::string rest;
  for (std::size_t at = 0; (at = line.find(kEmptyPair)) != std::string_view::npos;) {
    rest += line.substr(0, at);
    line.remove_prefix(at + kEmptyPair.size());
  }
  return rest.append(line);
}

}  // namespace gemmsmith::io
