// An SQLite database, opened to be read and nothing else.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "platform/cleanup.h"
#include "profile/byte_stream.h"
#include "profile/read_limits.h"

struct sqlite3;
struct sqlite3_stmt;

namespace layerprof::import {

class DatabaseRow {
 public:
  explicit DatabaseRow(sqlite3_stmt* statement) : statement_(statement) {}

  bool is_null(int column) const;
  int64_t integer(int column) const;
  // Also the bytes of a blob. Empty for NULL; valid until the next row.
  std::string_view text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

class Database {
 public:
  // What is packed or piped is first copied to a temporary file.
  Database(profile::ByteStream& stream, profile::ReadLimits& limits);

  std::vector<std::string> tables() const;
  int64_t count_rows(const std::string& table) const;

  // Whether there is a table with such a column. Tools leave out the tables that would be empty.
  bool has(const std::string& table, const std::string& column) const;

  // Does nothing if there is no such table. Throws Error if the database is damaged.
  void read(const std::string& table, const std::string& columns,
            const std::function<void(const DatabaseRow&)>& handle) const;

 private:
  void query(const std::string& sql, const std::function<void(const DatabaseRow&)>& handle) const;

  std::string name_;
  profile::ReadLimits& limits_;
  std::unique_ptr<TemporaryPath> folder_;
  std::shared_ptr<sqlite3> connection_;
};

// A table of texts that other tables refer to by number.
class StringTable {
 public:
  // `columns` are those of the number and of the text.
  StringTable(const Database& database, const std::string& table, const std::string& columns,
              profile::ReadLimits& limits);

  // Empty if there is no such number.
  std::string_view operator[](int64_t id) const;

 private:
  profile::ReadLimits& limits_;
  std::unordered_map<int64_t, std::string> texts_;
};

}  // namespace layerprof::import
