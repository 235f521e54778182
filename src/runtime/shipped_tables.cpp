#include "runtime/shipped_tables.hpp"

#include <initializer_list>
#include <utility>

#include "runtime/environment.hpp"

namespace gemmsmith {

const Table& all_shipped_rows() {
  static const Table* const all = [] {
    const std::initializer_list<std::pair<const char*, const char*>> files = {
#include "shipped_tables.inc"
    };
    Table table;
    for (const auto& [name, text] : files) {
      for (TableRow& row : Table::parse(text, name).rows()) table.add(std::move(row));
    }
    return new Table(std::move(table));
  }();
  return *all;
}

const Table& shipped_table(const Device& device) {
  static const Table none;
  return device.kind != DeviceKind::cpu && environment::shipped_tables() ? all_shipped_rows() : none;
}

}  // namespace gemmsmith
