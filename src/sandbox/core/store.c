#include "sandbox/core/store.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>

#include "base/cleanup.h"

#define STORE_FILE "sandlot.db"
#define LOCK_FILE "server.lock"

/* Step N takes a file from format N to format N + 1. Steps are only ever added. */
static const char *const format_steps[] = {
	"CREATE TABLE sandboxes (id TEXT PRIMARY KEY, tenant INTEGER NOT NULL, name TEXT, state TEXT NOT NULL,"
	" spec TEXT NOT NULL, idempotency_key TEXT, order_digest TEXT, created_us INTEGER NOT NULL,"
	" active_us INTEGER NOT NULL, expires_us INTEGER NOT NULL) WITHOUT ROWID;"
	"CREATE TABLE keys (tenant INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, name TEXT,"
	" prefix TEXT NOT NULL, sha256 TEXT NOT NULL, created_us INTEGER NOT NULL, revoked_us INTEGER);"
	/* Tenant 1 is the first key, which has no row. */
	"INSERT INTO sqlite_sequence VALUES ('keys', 1);",

	/* A REPLACE of a sandbox's row fires no trigger. */
	"CREATE TABLE rosters (sandbox TEXT PRIMARY KEY, contexts TEXT NOT NULL) WITHOUT ROWID;"
	"CREATE TRIGGER drop_roster AFTER DELETE ON sandboxes"
	" BEGIN DELETE FROM rosters WHERE sandbox = old.id; END;",

	"CREATE TABLE revocations (token TEXT PRIMARY KEY, expires_s INTEGER NOT NULL) WITHOUT ROWID;",

	/* A purged key keeps a row, so that no other server can bring it back. */
	"ALTER TABLE keys ADD COLUMN purged INTEGER NOT NULL DEFAULT 0;",
};

struct store {
	char *path;
	int lock_fd;
	GMutex lock;
	sqlite3 *database;
	GHashTable *statements; /* by the address of their text */
};

static int fail_store(const struct store *store, struct error *error)
{
	int number = sqlite3_system_errno(store->database);
	int code = sqlite3_errcode(store->database);
	bool from_system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
	if (code == SQLITE_FULL || (from_system && (number == ENOSPC || number == EDQUOT)))
		return fail(error, ERROR_NO_SPACE, "write %s: the disk is full", store->path);
	return fail(error, ERROR_INTERNAL, "use %s: %s", store->path, sqlite3_errmsg(store->database));
}

static sqlite3_stmt *prepare_statement(struct store *store, const char *sql)
{
	sqlite3_stmt *statement = g_hash_table_lookup(store->statements, sql);
	if (!statement && sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL) == SQLITE_OK)
		g_hash_table_insert(store->statements, (char *)sql, statement);
	return statement;
}

static void bind_values(sqlite3_stmt *statement, const json_t *values)
{
	for (int i = 0; i < (int)json_array_size(values); i++) {
		const json_t *value = json_array_get(values, (size_t)i);
		if (json_is_integer(value))
			sqlite3_bind_int64(statement, i + 1, json_integer_value(value));
		else
			sqlite3_bind_text(statement, i + 1, json_string_value(value), -1, SQLITE_STATIC);
	}
}

static json_t *read_row(sqlite3_stmt *statement)
{
	json_t *row = json_object();
	for (int i = 0; i < sqlite3_column_count(statement); i++)
		json_object_set_new(row, sqlite3_column_name(statement, i),
				    sqlite3_column_type(statement, i) == SQLITE_INTEGER
					    ? json_integer(sqlite3_column_int64(statement, i))
					    : text_or_null((const char *)sqlite3_column_text(statement, i)));
	return row;
}

json_t *store_query(struct store *store, const char *sql, json_t *values, struct error *error)
{
	g_autoptr(json_t) owned = values;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&store->lock);
	sqlite3_stmt *statement = prepare_statement(store, sql);
	if (!statement) {
		fail_store(store, error);
		return NULL;
	}
	bind_values(statement, owned);
	g_autoptr(json_t) rows = json_array();
	int code;
	while ((code = sqlite3_step(statement)) == SQLITE_ROW)
		json_array_append_new(rows, read_row(statement));
	if (code != SQLITE_DONE)
		fail_store(store, error);
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return code == SQLITE_DONE ? g_steal_pointer(&rows) : NULL;
}

int store_change(struct store *store, const char *sql, json_t *values, struct error *error)
{
	g_autoptr(json_t) rows = store_query(store, sql, values, error);
	return rows ? 0 : -1;
}

int store_sync(struct store *store, struct error *error)
{
	return store_change(store, "PRAGMA wal_checkpoint(FULL)", NULL, error);
}

static int execute_sql(struct store *store, const char *sql, struct error *error)
{
	return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK ? 0
										 : fail_store(store, error);
}

static int lock_state_dir(struct store *store, const char *state_dir, struct error *error)
{
	g_autofree char *path = g_build_filename(state_dir, LOCK_FILE, NULL);
	store->lock_fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (store->lock_fd >= 0 && flock(store->lock_fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno != EWOULDBLOCK)
		return fail_errno(error, "lock %s", path);
	return fail(
		error, ERROR_CONFLICT,
		"another Sandlot is using the state directory %s; stop it, or choose another with --state-dir",
		state_dir);
}

static int open_in_memory(struct store *store, struct error *error)
{
	store->lock_fd = -1;
	return sqlite3_open(store->path, &store->database) == SQLITE_OK ? 0 : fail_store(store, error);
}

static int open_database(struct store *store, struct error *error)
{
	/* Sandboxes' variables may be secrets. SQLite gives its log the mode of this file. */
	int fd = open(store->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0)
		return fail_errno(error, "open %s", store->path);
	close(fd);
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
	if (sqlite3_open_v2(store->path, &store->database, flags, NULL) != SQLITE_OK)
		return fail_store(store, error);
	/* An exclusive log needs no shared-memory file, so the store can be opened on a full disk. */
	return execute_sql(store, "PRAGMA locking_mode = EXCLUSIVE", error);
}

static int upgrade_format(struct store *store, struct error *error)
{
	g_autoptr(json_t) rows = store_query(store, "PRAGMA user_version", NULL, error);
	if (!rows)
		return -1;
	size_t format = (size_t)row_number(json_array_get(rows, 0), "user_version");
	if (format > LENGTH(format_steps))
		return fail(error, ERROR_INVALID,
			    "%s has format %zu, from a newer Sandlot; this one reads up to format %zu",
			    store->path, format, LENGTH(format_steps));
	if (execute_sql(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error) < 0)
		return -1;
	for (; format < LENGTH(format_steps); format++) {
		g_autofree char *sql = g_strdup_printf("BEGIN; %s PRAGMA user_version = %zu; COMMIT",
						       format_steps[format], format + 1);
		if (execute_sql(store, sql, error) < 0)
			return -1;
	}
	return 0;
}

static void finalize(void *statement)
{
	sqlite3_finalize(statement);
}

struct store *store_open(const char *state_dir, struct error *error)
{
	struct store *store = g_new0(struct store, 1);
	store->path = state_dir ? g_build_filename(state_dir, STORE_FILE, NULL) : g_strdup(":memory:");
	store->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
	g_mutex_init(&store->lock);
	bool failed = state_dir
			      ? lock_state_dir(store, state_dir, error) < 0 || open_database(store, error) < 0
			      : open_in_memory(store, error) < 0;
	if (failed || upgrade_format(store, error) < 0) {
		store_close(store);
		return NULL;
	}
	return store;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	g_hash_table_unref(store->statements);
	sqlite3_close(store->database);
	close_fd(&store->lock_fd);
	g_mutex_clear(&store->lock);
	g_free(store->path);
	g_free(store);
}
