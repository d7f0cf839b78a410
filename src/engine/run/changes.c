/*
 * The workspace is walked before a run, to record each file's size and times, and again after it, to compare.
 * Both the inventory and the list of changes have a budget of memory, since the sandbox chooses how many
 * files there are.
 */
#include "engine/run/changes.h"

#include <string.h>
#include <unistd.h>

#include "engine/box/files/files.h"

enum {
	MAX_WALKED = 2000000, /* twice what the default disk limit has room for */
	INVENTORY_MAX_BYTES = 32 << 20,
	ENTRY_OVERHEAD_BYTES = 32, /* the allocator's and the hash table's */
	LIST_MAX_BYTES = 8 << 20,  /* of paths */
	MAX_LISTED = 200,
	MAX_LISTED_OF_ALL = 100000,
	FOLDER_SHARE = 50, /* when the list is cut, a folder's entries past this many go first */
};

/*
 * What is compared to see whether a file has changed. In an inventory, the file's path follows the stamp in
 * the same allocation.
 */
struct stamp {
	uint64_t inode;
	uint64_t size;
	int64_t modified_ns;
	int64_t changed_ns;
	uint32_t links;
	bool is_still_there;
};

/*
 * Each of these folders counts as one entry, whose path ends in a slash. Their thousands of files would crowd
 * out the rest.
 */
static const char *const opaque_folders[] = { ".git", ".venv", "node_modules", NULL };

struct change {
	char *path;
	const char *kind;
	uint64_t size;
	int depth;
};

struct scan {
	struct inventory *inventory;
	/* Gets each file, link and opaque folder. Returns whether to go on. */
	bool (*on_file)(struct scan *scan, const struct tree_entry *entry, const char *path);
	unsigned walked;
	size_t bytes; /* of the inventory before the run, and of the paths in @changes after it */
	bool has_unreadable_folder;
	GArray *changes;
	bool left_some_out;
};

static int64_t nanoseconds(int64_t seconds, int64_t rest_ns)
{
	return (int64_t)((uint64_t)seconds * 1000000000 + (uint64_t)rest_ns);
}

static struct stamp stamp_of(const struct statx *status)
{
	return (struct stamp){
		.inode = status->stx_ino,
		.size = S_ISDIR(status->stx_mode) ? 0 : status->stx_size,
		.modified_ns = nanoseconds(status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec),
		.changed_ns = nanoseconds(status->stx_ctime.tv_sec, status->stx_ctime.tv_nsec),
		.links = status->stx_nlink,
	};
}

static bool is_unreadable_folder(mode_t mode)
{
	return S_ISDIR(mode) && (~mode & (S_IRUSR | S_IXUSR)) && geteuid() != 0;
}

static enum tree_step scan_entry(const struct tree_entry *entry, void *user)
{
	struct scan *scan = user;
	if (++scan->walked > MAX_WALKED)
		return TREE_STOP;
	if (scan->inventory->skips_mounts && entry->status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return TREE_SKIP;
	if (!S_ISDIR(entry->status.stx_mode))
		return scan->on_file(scan, entry, entry->path) ? TREE_SKIP : TREE_STOP;
	if (g_str_equal(entry->name, "__pycache__"))
		return TREE_SKIP;
	scan->has_unreadable_folder |= is_unreadable_folder(entry->status.stx_mode);
	if (scan->inventory->lists_all || !g_strv_contains(opaque_folders, entry->name))
		return TREE_CONTINUE;
	g_autofree char *path = g_strconcat(entry->path, "/", NULL);
	return scan->on_file(scan, entry, path) ? TREE_SKIP : TREE_STOP;
}

/* Returns whether it saw every file. */
static bool scan_workspace(struct scan *scan, int workspace_fd)
{
	struct stat top;
	return fstat(workspace_fd, &top) == 0 &&
	       tree_walk(workspace_fd, ".", scan_entry, scan) == TREE_WALKED &&
	       !is_unreadable_folder(top.st_mode) && !scan->has_unreadable_folder;
}

static bool record_file(struct scan *scan, const struct tree_entry *entry, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct stamp *stamp = g_malloc(sizeof(*stamp) + path_size);
	*stamp = stamp_of(&entry->status);
	g_hash_table_replace(scan->inventory->files, memcpy(stamp + 1, path, path_size), stamp);
	scan->bytes += sizeof(*stamp) + path_size + ENTRY_OVERHEAD_BYTES;
	return scan->bytes < INVENTORY_MAX_BYTES;
}

struct inventory inventory_take(int workspace_fd, bool lists_all, bool skips_mounts)
{
	if (workspace_fd < 0)
		return (struct inventory){ 0 };
	struct timespec now;
	clock_gettime(CLOCK_REALTIME_COARSE, &now); /* the clock that file times come from */
	struct inventory inventory = { .files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
				       .taken_ns = nanoseconds(now.tv_sec, now.tv_nsec),
				       .lists_all = lists_all,
				       .skips_mounts = skips_mounts };
	inventory.partial = !scan_workspace(&(struct scan){ &inventory, record_file }, workspace_fd);
	return inventory;
}

void inventory_clear(struct inventory *inventory)
{
	g_clear_pointer(&inventory->files, g_hash_table_unref);
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

static int by_depth(const void *a, const void *b)
{
	return ((const struct change *)a)->depth - ((const struct change *)b)->depth ?: by_path(a, b);
}

/* The length of the part of @path that names its folder. A slash at its end does not count. */
static size_t folder_length(const char *path)
{
	const char *slash = memrchr(path, '/', strlen(path) - 1);
	return slash ? (size_t)(slash - path) + 1 : 0;
}

static bool share_a_folder(const char *a, const char *b)
{
	return folder_length(a) == folder_length(b) && strncmp(a, b, folder_length(a)) == 0;
}

static unsigned list_limit(const struct scan *scan)
{
	return scan->inventory->lists_all ? MAX_LISTED_OF_ALL : MAX_LISTED;
}

/* Keeps the files nearest the top, and lets no one folder's thousands crowd out a report beside it. */
static void cut_list(struct scan *scan)
{
	if (scan->changes->len <= list_limit(scan))
		return;
	g_autoptr(GArray) all = scan->changes;
	g_autoptr(GArray) surplus = g_array_new(FALSE, FALSE, sizeof(struct change));
	scan->changes = g_array_new(FALSE, FALSE, sizeof(struct change));
	g_array_sort(all, by_depth);
	for (unsigned i = 0; i < all->len; i++) {
		const struct change *change = &g_array_index(all, struct change, i);
		bool is_surplus =
			i >= FOLDER_SHARE && share_a_folder(change->path, change[-FOLDER_SHARE].path);
		g_array_append_val(is_surplus ? surplus : scan->changes, *change);
	}
	g_array_append_vals(scan->changes, surplus->data, surplus->len);
	for (unsigned i = list_limit(scan); i < scan->changes->len; i++) {
		char *path = g_array_index(scan->changes, struct change, i).path;
		scan->bytes -= strlen(path);
		g_free(path);
	}
	g_array_set_size(scan->changes, list_limit(scan));
	scan->left_some_out = true;
}

static void add_change(struct scan *scan, const char *path, const char *kind, uint64_t size)
{
	if (scan->bytes > LIST_MAX_BYTES) {
		scan->left_some_out = true;
		return;
	}
	struct change change = { g_strdup(path), kind, size };
	for (size_t i = 0, length = folder_length(path); i < length; i++)
		change.depth += path[i] == '/';
	g_array_append_val(scan->changes, change);
	scan->bytes += strlen(path);
	if (scan->changes->len == 2 * list_limit(scan))
		cut_list(scan);
}

/*
 * A program can restore a file's mtime, but not its ctime. A new hard link changes the ctime too, and is not
 * counted as a change.
 */
static bool differs(const struct stamp *old, const struct stamp *new)
{
	return old->inode != new->inode || old->size != new->size || old->modified_ns != new->modified_ns ||
	       (old->changed_ns != new->changed_ns && old->links == new->links);
}

/* "created", "modified", or NULL for neither. @old is the file's stamp in @before, if it has one. */
static const char *kind_of_change(const struct inventory *before, const struct stamp *old,
				  const struct statx *status)
{
	struct stamp new = stamp_of(status);
	if (old)
		return differs(old, &new) ? "modified" : NULL;
	if (!before->partial)
		return "created";
	/* The first walk may not have reached this file, so its own times must tell. */
	if (new.changed_ns < before->taken_ns)
		return NULL;
	bool existed = (status->stx_mask & STATX_BTIME) &&
		       nanoseconds(status->stx_btime.tv_sec, status->stx_btime.tv_nsec) < before->taken_ns;
	return existed ? "modified" : "created";
}

bool inventory_has_changed(const struct inventory *before, const struct tree_entry *entry)
{
	if (S_ISDIR(entry->status.stx_mode))
		return stamp_of(&entry->status).changed_ns >= before->taken_ns;
	return kind_of_change(before, g_hash_table_lookup(before->files, entry->path), &entry->status) !=
	       NULL;
}

static bool compare_file(struct scan *scan, const struct tree_entry *entry, const char *path)
{
	struct stamp *old = g_hash_table_lookup(scan->inventory->files, path);
	const char *kind = kind_of_change(scan->inventory, old, &entry->status);
	if (old)
		old->is_still_there = true;
	if (kind)
		add_change(scan, path, kind, stamp_of(&entry->status).size);
	return true;
}

static void add_removals(struct scan *scan)
{
	GHashTableIter files;
	g_hash_table_iter_init(&files, scan->inventory->files);
	for (void *path, *stamp; g_hash_table_iter_next(&files, &path, &stamp);)
		if (!((struct stamp *)stamp)->is_still_there)
			add_change(scan, path, "removed", 0);
}

void inventory_list_changes(struct inventory *before, int workspace_fd, struct run_result *result)
{
	if (!before->files)
		return;
	struct scan scan = { before, compare_file,
			     .changes = g_array_new(FALSE, FALSE, sizeof(struct change)) };
	bool saw_all = scan_workspace(&scan, workspace_fd);
	if (saw_all)
		add_removals(&scan);
	cut_list(&scan);

	g_autoptr(GArray) changes = scan.changes;
	g_array_sort(changes, by_path);
	result->files = json_array();
	result->files_truncated = before->partial || !saw_all || scan.left_some_out;
	for (unsigned i = 0; i < changes->len; i++) {
		const struct change *change = &g_array_index(changes, struct change, i);
		json_t *file = json_object();
		json_set_path(file, change->path);
		json_object_set_new(file, "change", json_string(change->kind));
		json_object_set_new(file, "size", json_integer((json_int_t)change->size));
		json_array_append_new(result->files, file);
		g_free(change->path);
	}
}
