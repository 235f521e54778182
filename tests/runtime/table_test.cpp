#include "gemmsmith/table.hpp"

#include "support.hpp"

namespace gemmsmith {
namespace {

using test::refuses;

Problem problem_of(std::int64_t m) { return make_problem(m, 64, 32, Precision::bf16); }

TableRow row_at(std::int64_t m, std::int64_t m_min = 0, std::int64_t m_max = 0) {
  return {"card", table_key(problem_of(m)), m, m_min, m_max, "cpu.at" + std::to_string(m), 1.0 / 3, 2.5};
}

const std::string kHead = R"({"format": "gemmsmith-table", "version": 1, "rows": [)"
                          "\n";
const std::string kRow = R"({"device": "card", "key": "k", "m": 8, "solution": "cpu.x")";

class TableFile : public testing::Test {
 protected:
  [[nodiscard]] Table load(std::string_view text) const { return Table::load(scratch.file("t.json", text)); }

  test::Scratch scratch;
};

TEST(Table, FindsTheExactRowThenTheNearestByRatioThatCovers) {
  Table table;
  for (const TableRow& row : {row_at(8, 4, 100), row_at(128, 20, 200), row_at(50)}) table.add(row);
  for (const auto& [m, measured_at] :
       {std::pair{4, 8}, {30, 8}, {40, 128}, {50, 50}, {51, 128}, {200, 128}}) {
    const TableRow* row = table.find("card", problem_of(m));
    ASSERT_NE(row, nullptr) << m;
    EXPECT_EQ(row->m, measured_at) << m;
  }
  EXPECT_EQ(table.find("card", problem_of(3)), nullptr);
  EXPECT_EQ(table.find("card", problem_of(201)), nullptr);
  EXPECT_EQ(table.find("other card", problem_of(8)), nullptr);
  EXPECT_EQ(table.find("card", make_problem(8, 64, 32, Precision::f16)), nullptr);
}

TEST(Table, ALaterRowReplacesAnEarlierOne) {
  Table table;
  table.add(row_at(8));
  table.add(row_at(8, 1, 9));
  EXPECT_EQ(table.size(), 1U);
  EXPECT_TRUE(table.rows() == std::vector{row_at(8, 1, 9)});
}

TEST_F(TableFile, KeepsEveryRowAndAnyName) {
  Table table;
  EXPECT_TRUE(load(kHead + "]}").empty());
  TableRow odd = row_at(1 << 30);
  odd.device = "a \"card\"\\\n\u00e9";
  for (const TableRow& row : {row_at(8, 4, 100), odd}) table.add(row);
  table.save(scratch / "saved.json");
  EXPECT_TRUE(Table::load(scratch / "saved.json").rows() == table.rows());
}

TEST_F(TableFile, SavingLosesNeitherAnotherFileNorARow) {
  Table table;
  table.add(row_at(8));
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"notes", "t.json would be replaced"},
           {"Git Version: gemmsmith-tuning-1\n", "t.json would be replaced"},
           {R"({"format": "gemmsmith-table", "version": 2, "rows": []})", "has version 2"},
           {kHead + kRow + "}]}", "t.json has 1 rows that would be lost"}}) {
    const auto path = scratch.file("t.json", text);
    EXPECT_TRUE(refuses([&] { table.save(path); }, cause));
    EXPECT_EQ(read_file(path, 999), text);
  }
  table.save(scratch.file("t.json", ""));
  table.add(row_at(16));
  table.save(scratch / "t.json");
  EXPECT_EQ(Table::load(scratch / "t.json").size(), 2U);
}

TEST_F(TableFile, ReadsTheSameAfterAnEditorOrANewerWriter) {
  const std::string clean = kHead + kRow + "}]}";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : clean) utf16 += {letter, '\0'};
  const std::string reordered = R"({"rows": [)" + kRow +
                                R"(, "more": {"m": [1]}}],)"
                                "\r\n"
                                R"("version": 1, "format": "gemmsmith-table"})";
  ASSERT_EQ(load(clean).size(), 1U);
  for (const std::string& text : {"\xEF\xBB\xBF" + clean + "\r\n\r\n", reordered}) {
    EXPECT_TRUE(load(text).rows() == load(clean).rows());
  }
  EXPECT_TRUE(refuses([&] { (void)load(utf16); }, "t.json:1: is not UTF-8 text"));
}

TEST_F(TableFile, FaultsNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {" \n", "t.json: is empty"},
      {"m,n,k\n1,2,3\n", "t.json:1: not valid JSON"},
      {R"({"rows": [1]})", "is not a gemmsmith table"},
      {R"({"format": "gemmsmith-table", "version": 2, "rows": [1]})", "has version 2"},
      {R"({"format": "gemmsmith-table", "version": 1})", R"("rows" must be a list)"},
      {kHead + kRow, "t.json:2: the file ends early"},
      {kHead + "7]}", "t.json:2: a row must be an object"},
      {kHead + R"({"m": 8}]})", "t.json:2: a row needs"},
      {kHead + kRow + R"(, "m_max": "9"}]})", R"(t.json:2: "m_max" must be a whole number)"},
      {kHead + kRow + R"(, "m_min": 9}]})", "m is 8, but must lie between m_min (9) and m_max (8)"},
      {kHead + kRow + R"(, "us": -1}]})", "must be finite and not negative"},
      {kHead + kRow + "},\n" + kRow + "}]}", "t.json:3: an earlier row has the same"},
      {std::string(100000, '['), "nested deeper than the limit"},
  };
  for (const auto& fault : faults) EXPECT_TRUE(refuses([&] { (void)load(fault.first); }, fault.second));
}

}  // namespace
}  // namespace gemmsmith
