#include "import/sqlite/database.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <fstream>

#include "platform/error.h"

namespace layerprof::import {
namespace {

// As a URI, because only so can a file be opened with no lock and no journal beside it.
std::string read_only_uri(const std::filesystem::path& path) {
  std::string uri = "file:";
  for (const char byte : std::filesystem::absolute(path).string()) {
    uri += byte == '/' ? "/" : fmt::format("%{:02x}", static_cast<unsigned char>(byte));
  }
  return uri + "?immutable=1";
}

}  // namespace

int64_t DatabaseRow::integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view DatabaseRow::text(int column) const {
  const void* const bytes = sqlite3_column_blob(statement_, column);
  if (bytes == nullptr) return {};
  return {static_cast<const char*>(bytes),
          static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(profile::ByteStream& stream) : name_(stream.name()) {
  std::filesystem::path path = name_;
  if (!stream.is_plain_file()) {
    folder_.reset(new TemporaryPath(TemporaryPath::folder()));  // NOLINT(modernize-make-unique)
    path = folder_->path() / "copy.sqlite";
    std::ofstream copy(path, std::ios::binary);
    for (std::string block; stream.read(block, 1 << 20) > 0; block.clear()) copy << block;
    if (!copy.flush()) {
      throw Error(fmt::format("cannot unpack {} into {}; free some space there, or set TMPDIR",
                              name_, folder_->path().parent_path().string()));
    }
  }
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(read_only_uri(path).c_str(), &connection,
                                     SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, nullptr);
  connection_.reset(connection, sqlite3_close);
  if (status != SQLITE_OK)
    throw Error(fmt::format("cannot open {}: {}", name_, sqlite3_errstr(status)));
  // The file is a stranger's: it gets to run no views or functions of its own.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
}

void Database::query(const std::string& sql,
                     const std::function<void(const DatabaseRow&)>& handle) const {
  sqlite3_stmt* prepared = nullptr;
  int status = sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr);
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement(prepared,
                                                                             sqlite3_finalize);
  if (status == SQLITE_OK) {
    while ((status = sqlite3_step(prepared)) == SQLITE_ROW) handle(DatabaseRow(prepared));
  }
  if (status == SQLITE_DONE) return;
  throw Error(fmt::format("{} is a damaged or cut-off database ({}); copy or export it again",
                          name_, sqlite3_errmsg(connection_.get())));
}

bool Database::has(const std::string& table, const std::string& column) const {
  bool is_there = false;
  query(fmt::format("PRAGMA table_info({})", table), [&](const DatabaseRow& row) {
    is_there = is_there || column.empty() || row.text(1) == column;
  });
  return is_there;
}

void Database::read(const std::string& table, const std::string& columns,
                    const std::function<void(const DatabaseRow&)>& handle) const {
  if (has(table, "")) query(fmt::format("SELECT {} FROM {}", columns, table), handle);
}

}  // namespace layerprof::import
