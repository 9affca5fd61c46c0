// An SQLite database, opened to be read and nothing else.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "platform/cleanup.h"
#include "profile/byte_stream.h"

struct sqlite3;
struct sqlite3_stmt;

namespace layerprof::import {

class DatabaseRow {
 public:
  explicit DatabaseRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t integer(int column) const;
  // Also the bytes of a blob. Empty for NULL; valid until the next row.
  std::string_view text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

class Database {
 public:
  // What is packed or piped is first copied to a temporary file.
  explicit Database(profile::ByteStream& stream);

  // Whether there is a table with such a column. Tools leave out the tables that would be empty.
  bool has(const std::string& table, const std::string& column) const;

  // Does nothing if there is no such table. Throws Error if the database is damaged.
  void read(const std::string& table, const std::string& columns,
            const std::function<void(const DatabaseRow&)>& handle) const;

 private:
  void query(const std::string& sql, const std::function<void(const DatabaseRow&)>& handle) const;

  std::string name_;
  std::unique_ptr<TemporaryPath> folder_;
  std::shared_ptr<sqlite3> connection_;
};

}  // namespace layerprof::import
