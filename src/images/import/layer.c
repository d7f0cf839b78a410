#include "images/import/layer.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/tree.h"

#define WHITEOUT ".wh."
#define OPAQUE_WHITEOUT ".wh..wh..opq"

enum {
	MAX_LAYERS = 512
};

struct layer {
	struct root *root;
	struct archive *stream; /* decompresses */
	struct archive *tar;    /* reads from @stream, through the hash */
	gnutls_hash_hd_t hash;
	uint64_t stream_bytes;
	GHashTable *written; /* this layer's own entries, which its whiteouts must spare */
	char block[1 << 17];
};

struct archive *archive_reader_new(void)
{
	struct archive *reader = archive_read_new();
	archive_read_support_filter_gzip(reader);
	archive_read_support_filter_zstd(reader);
	archive_read_support_filter_xz(reader);
	archive_read_support_filter_bzip2(reader);
	return reader;
}

int layers_check_count(size_t count, struct error *error)
{
	return count > MAX_LAYERS
		       ? fail(error, ERROR_TOO_LARGE, "the image has more than %d layers", MAX_LAYERS)
		       : 0;
}

static la_ssize_t read_block(struct archive *tar, void *user, const void **block)
{
	struct layer *layer = user;
	*block = layer->block;
	la_ssize_t size = archive_read_data(layer->stream, layer->block, sizeof(layer->block));
	layer->stream_bytes += (uint64_t)MAX(size, 0);
	if (size < 0 || layer->stream_bytes / 2 > layer->root->max_bytes) {
		archive_set_error(tar, EIO, "%s",
				  size < 0 ? archive_error_string(layer->stream) ?: "it is cut short"
					   : "it is too large");
		return ARCHIVE_FATAL;
	}
	gnutls_hash(layer->hash, layer->block, (size_t)size);
	return size;
}

static char *entry_key(int folder_fd, const char *name)
{
	struct stat folder = { 0 };
	fstat(folder_fd, &folder);
	return g_strdup_printf("%ju/%s", (uintmax_t)folder.st_ino, name);
}

static int remove_lower_children(const struct layer *layer, int parent_fd, const char *name, int depth);

/* Removes @name and all beneath it, but for what this layer itself has written. */
static int remove_lower(const struct layer *layer, int folder_fd, const char *name, int depth)
{
	if (remove_lower_children(layer, folder_fd, name, depth) < 0)
		return -1;
	g_autofree char *key = entry_key(folder_fd, name);
	if (g_hash_table_contains(layer->written, key) || unlinkat(folder_fd, name, 0) == 0 ||
	    errno == ENOENT)
		return 0;
	return unlinkat(folder_fd, name, AT_REMOVEDIR) == 0 || errno == ENOTEMPTY ? 0 : -1;
}

static int remove_lower_children(const struct layer *layer, int parent_fd, const char *name, int depth)
{
	if (depth > TREE_MAX_DEPTH) {
		errno = ENAMETOOLONG;
		return -1;
	}
	int fd = openat(parent_fd, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOTDIR || errno == ENOENT || errno == ELOOP ? 0 : -1;
	cleanup_dir DIR *dir = fdopendir(fd);
	for (struct dirent *entry = dir ? readdir(dir) : NULL; entry; entry = readdir(dir))
		if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, "..") &&
		    remove_lower(layer, dirfd(dir), entry->d_name, depth + 1) < 0)
			return -1;
	return 0;
}

static int apply_whiteout(const struct layer *layer, const struct root_entry *location)
{
	if (g_str_equal(location->name, OPAQUE_WHITEOUT))
		return remove_lower_children(layer, location->folder_fd, ".", 0);
	const char *name = location->name + strlen(WHITEOUT);
	if (!name[0] || g_str_equal(name, ".") || g_str_equal(name, "..")) {
		errno = EINVAL;
		return -1;
	}
	return remove_lower(layer, location->folder_fd, name, 0);
}

static int add_hard_link(struct root *root, const struct root_entry *location, const char *target)
{
	cleanup_root_entry struct root_entry original = ROOT_ENTRY_INIT;
	if (root_find(root, target, false, &original) < 0)
		return -1;
	g_autofree char *from = entry_key(original.folder_fd, original.name);
	g_autofree char *to = entry_key(location->folder_fd, location->name);
	if (g_str_equal(from, to))
		return 0;
	if (tree_remove(location->folder_fd, location->name) < 0)
		return -1;
	return linkat(original.folder_fd, original.name, location->folder_fd, location->name, 0);
}

static int add_file(const struct layer *layer, const struct root_entry *location, struct archive_entry *entry)
{
	cleanup_fd int fd = root_entry_make_file(location);
	if (fd < 0)
		return -1;
	if (archive_read_data_into_fd(layer->tar, fd) < ARCHIVE_WARN) {
		errno = archive_errno(layer->tar) == ENOSPC ? ENOSPC : EBADMSG;
		return -1;
	}
	return archive_entry_sparse_count(entry) ? ftruncate(fd, archive_entry_size(entry)) : 0;
}

/* Devices, set-id modes and extended attributes are left out: a sandbox has no use for them. */
static int add_node(const struct layer *layer, const struct root_entry *location, struct archive_entry *entry)
{
	mode_t type = archive_entry_filetype(entry);
	int status = type == AE_IFDIR   ? root_entry_make_folder(location)
		     : type == AE_IFREG ? add_file(layer, location, entry)
					: tree_remove(location->folder_fd, location->name);
	if (status < 0 || (type != AE_IFDIR && type != AE_IFREG && type != AE_IFLNK && type != AE_IFIFO))
		return status;
	if ((type == AE_IFLNK &&
	     symlinkat(archive_entry_symlink(entry) ?: "", location->folder_fd, location->name) < 0) ||
	    (type == AE_IFIFO && mkfifoat(location->folder_fd, location->name, 0600) < 0) ||
	    root_set_owner(layer->root, location, (uint64_t)archive_entry_uid(entry),
			   (uint64_t)archive_entry_gid(entry)) < 0)
		return -1;
	mode_t mode = archive_entry_perm(entry) & (type == AE_IFDIR ? 03777 : 0777);
	if (type != AE_IFLNK && fchmodat(location->folder_fd, location->name, mode, 0) < 0)
		return -1;
	/* Python's compiled files, and make, depend on the times of modification. */
	struct timespec time = { .tv_sec = archive_entry_mtime(entry) };
	return utimensat(location->folder_fd, location->name, (struct timespec[]){ time, time },
			 AT_SYMLINK_NOFOLLOW);
}

static int apply_entry(struct layer *layer, struct archive_entry *entry)
{
	cleanup_root_entry struct root_entry location = ROOT_ENTRY_INIT;
	if (root_find(layer->root, archive_entry_pathname(entry) ?: "..", true, &location) < 0)
		return -1;
	if (!location.name[0])
		return 0;
	if (g_str_has_prefix(location.name, WHITEOUT))
		return apply_whiteout(layer, &location);
	g_hash_table_add(layer->written, entry_key(location.folder_fd, location.name));
	const char *target = archive_entry_hardlink(entry);
	return target ? add_hard_link(layer->root, &location, target) : add_node(layer, &location, entry);
}

static int fail_damaged(struct archive *reader, struct error *error)
{
	return fail(error, ERROR_INVALID, "a layer cannot be read: %s",
		    archive_error_string(reader) ?: "it is cut short");
}

static int fail_entry(const struct layer *layer, struct archive_entry *entry, struct error *error)
{
	if (errno == EBADMSG)
		return fail_damaged(layer->tar, error);
	const char *path = archive_entry_pathname(entry) ?: "";
	if (errno == EINVAL)
		return fail(error, ERROR_INVALID, "the image's entry \"%.200s\" leads out of its folder",
			    path);
	error_set_errno(error, "unpack the image's entry \"%.200s\"", path);
	if (error->kind != ERROR_NO_SPACE)
		error->kind = ERROR_INVALID;
	return -1;
}

static int apply_all(struct layer *layer, int fd, struct error *error)
{
	struct archive_entry *entry;
	archive_read_support_format_raw(layer->stream);
	archive_read_support_format_tar(layer->tar);
	if (archive_read_open_fd(layer->stream, fd, sizeof(layer->block)) != ARCHIVE_OK ||
	    archive_read_next_header(layer->stream, &entry) != ARCHIVE_OK)
		return fail_damaged(layer->stream, error);
	if (archive_read_open(layer->tar, layer, NULL, read_block, NULL) != ARCHIVE_OK)
		return fail_damaged(layer->tar, error);

	/* A name that is not ASCII draws a warning, and is passed on byte for byte. */
	int status;
	while ((status = archive_read_next_header(layer->tar, &entry)) == ARCHIVE_OK ||
	       status == ARCHIVE_WARN) {
		if (root_charge(layer->root, (uint64_t)archive_entry_size(entry), error) < 0)
			return -1;
		if (apply_entry(layer, entry) < 0)
			return fail_entry(layer, entry, error);
	}
	if (status != ARCHIVE_EOF)
		return fail_damaged(layer->tar, error);

	/* The padding counts towards the digest. */
	la_ssize_t size;
	while ((size = read_block(layer->tar, layer, &(const void *){ NULL })) > 0)
		continue;
	return size < 0 ? fail_damaged(layer->tar, error) : 0;
}

char *layer_apply(struct root *root, int fd, struct error *error)
{
	g_autoptr(archive_reader) stream = archive_reader_new();
	g_autoptr(archive_reader) tar = archive_read_new();
	g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct layer layer = { .root = root, .stream = stream, .tar = tar, .written = written };
	if (gnutls_hash_init(&layer.hash, GNUTLS_DIG_SHA256) < 0) {
		error_set(error, ERROR_INTERNAL, "SHA-256 is not available");
		return NULL;
	}
	int status = apply_all(&layer, fd, error);
	uint8_t digest[32];
	gnutls_hash_deinit(layer.hash, digest);
	GString *hex = g_string_new(NULL);
	for (size_t i = 0; i < sizeof(digest); i++)
		g_string_append_printf(hex, "%02x", digest[i]);
	return g_string_free(hex, status < 0);
}
