#include "command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <type_traits>

#include "gemmsmith/error.hpp"

namespace gemmsmith::cli {
namespace {

/// Stricter than CLI11, which reads 010 as octal and lets "nan" through.
template <typename Number>
Number parse_number(const Option& option, const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value)) {
    throw InputError(option.names + " is '" + text + "', but must be a " +
                     (std::is_integral_v<Number> ? "whole number" : "number"));
  }
  return value;
}

class Binder {
 public:
  Binder(CLI::App& app, const Option& option) : app_(app), option_(option) {}

  CLI::Option* operator()(bool* target) const {
    return app_.add_flag_callback(option_.names, [target] { *target = true; }, option_.help);
  }
  CLI::Option* operator()(std::string* target) const {
    return add([target](const CLI::results_t& values) { *target = values.front(); })->default_str(*target);
  }
  CLI::Option* operator()(std::vector<std::string>* target) const {
    return add([target](const CLI::results_t& values) { *target = values; })
        ->expected(1, -1)
        ->allow_extra_args();
  }
  template <typename Number>
  CLI::Option* operator()(Number* target) const {
    return add_number<Number>(target);
  }
  template <typename Number>
  CLI::Option* operator()(std::optional<Number>* target) const {
    return add_number<Number>(target);
  }

 private:
  template <typename Number, typename Target>
  CLI::Option* add_number(Target* target) const {
    return add([target, option = option_](const CLI::results_t& values) {
             *target = parse_number<Number>(option, values.front());
           })
        ->type_name(std::is_integral_v<Number> ? "INT" : "NUMBER");
  }

  CLI::Option* add(const std::function<void(const CLI::results_t&)>& store) const {
    const CLI::callback_t callback = [store](const CLI::results_t& values) {
      store(values);
      return true;
    };
    return app_.add_option(option_.names, callback, option_.help)->type_name("TEXT");
  }

  CLI::App& app_;
  const Option& option_;
};

/// CLI11 would split a word like "[a,b]". Returns how many arguments are left to it.
int take_program(int argc, const char* const* argv, std::vector<std::string>& program) {
  const auto* const dashes = std::find(argv, argv + argc, std::string_view("--"));
  if (dashes != argv + argc) program.assign(dashes + 1, argv + argc);
  return static_cast<int>(dashes - argv);
}

}  // namespace

Command* parse_command_line(std::span<const std::unique_ptr<Command>> commands, int argc,
                            const char* const* argv) {
  CLI::App app("Fast matrix products for LLM inference, and a tuner for them.", "gemmsmith");
  app.set_version_flag("--version", "gemmsmith " GEMMSMITH_VERSION_TEXT);
  app.require_subcommand(0, 1);

  Command* chosen = nullptr;
  for (const auto& command : commands) {
    CLI::App& parser = *app.add_subcommand(command->name(), command->summary());
    if (command->summary().empty()) parser.group("");
    if (command->program() != nullptr) {
      parser.footer("The program and its arguments come last, after --");
      if (argc > 1 && argv[1] == command->name()) argc = take_program(argc, argv, *command->program());
    }
    parser.callback([&chosen, &command] { chosen = command.get(); });
    for (const Option& option : command->options()) {
      std::visit(Binder(parser, option), option.target)->required(option.required);
    }
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + " (see --help)");
  }
  if (chosen == nullptr) throw InputError("a command is required\n\n" + app.help());
  if (chosen->program() != nullptr && chosen->program()->empty())
    throw InputError("a program is required: gemmsmith " + chosen->name() +
                     " [OPTIONS] -- PROGRAM [ARGUMENT...]");
  return chosen;
}

}  // namespace gemmsmith::cli
