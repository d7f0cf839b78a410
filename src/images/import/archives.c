#include "images/import/archives.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "images/catalogue.h"
#include "images/import/layer.h"

/* A colon in a path would mean something to skopeo, so the archive gets this name in the staging folder. */
#define ARCHIVE_LINK "archive"

enum {
	MAX_INDEX_BYTES = 1 << 20,
	MAX_ARCHIVE_ENTRIES = 10000
};

/* The index files of an archive. With neither, it is a plain tar of a root. */
struct contents {
	json_t *docker_manifest;
	json_t *oci_index;
	bool is_compressed;
};

static void contents_clear(struct contents *contents)
{
	json_decref(contents->docker_manifest);
	json_decref(contents->oci_index);
}

static json_t *read_index(struct archive *reader, json_t *earlier)
{
	g_autofree char *text = g_malloc(MAX_INDEX_BYTES);
	la_ssize_t size = archive_read_data(reader, text, MAX_INDEX_BYTES);
	return earlier ?: json_loadb(text, (size_t)MAX(size, 0), 0, NULL);
}

static struct archive *open_tar(const char *path)
{
	struct archive *reader = archive_reader_new();
	archive_read_support_format_tar(reader);
	archive_read_open_filename(reader, path, 1 << 16);
	return reader;
}

/* Returns 1 with the next entry and its path, 0 at the end, or -1. */
static int read_next(struct archive *reader, struct archive_entry **entry, const char **path,
		     struct error *error)
{
	g_autofree char *earlier = g_strdup(archive_error_string(reader));
	int status = archive_read_next_header(reader, entry);
	if (status == ARCHIVE_EOF)
		return 0;
	if (status < ARCHIVE_WARN)
		return fail(error, ERROR_INVALID, "the archive is not a whole tar: %s", earlier ?: archive_error_string(reader) ?: "it is cut short");
	*path = archive_entry_pathname(*entry) ?: "";
	*path += g_str_has_prefix(*path, "./") ? 2 : 0;
	return 1;
}

static int inspect_archive(const struct image_params *params, struct contents *contents, struct error *error)
{
	static const char own_files[] =
		"^(blobs|[0-9a-f]{64}|(index|manifest)\\.json$|oci-layout$|repositories$|\\.?$)";
	g_autoptr(archive_reader) reader = open_tar(params->from);
	contents->is_compressed = archive_filter_count(reader) > 1;
	uint64_t bytes = 0;
	struct archive_entry *entry;
	const char *path;
	int status;
	for (int count = 0; (status = read_next(reader, &entry, &path, error)) > 0; count++) {
		/* A plain tar shows itself by its first entries, and need not be read through. */
		if (!contents->docker_manifest && !contents->oci_index &&
		    !g_regex_match_simple(own_files, path, G_REGEX_RAW, 0))
			return 0;
		bytes += MIN((uint64_t)archive_entry_size(entry), params->max_bytes + 1);
		if (bytes > params->max_bytes || count > MAX_ARCHIVE_ENTRIES)
			return fail(error, ERROR_TOO_LARGE,
				    "the archive holds more than %" G_GUINT64_FORMAT
				    " MiB (--max-image-size), or %d files",
				    params->max_bytes >> 20, MAX_ARCHIVE_ENTRIES);
		if (g_str_equal(path, "manifest.json"))
			contents->docker_manifest = read_index(reader, contents->docker_manifest);
		else if (g_str_equal(path, "index.json"))
			contents->oci_index = read_index(reader, contents->oci_index);
	}
	return status;
}

static char *name_in_archive(const struct contents *contents)
{
	const json_t *tags = json_object_get(json_array_get(contents->docker_manifest, 0), "RepoTags");
	const json_t *annotations = json_object_get(
		json_array_get(json_object_get(contents->oci_index, "manifests"), 0), "annotations");
	const char *name = json_string_value(
		json_array_get(tags, 0) ?: json_object_get(annotations, "org.opencontainers.image.ref.name"));
	/* An OCI archive's name may be a tag alone, which does not name the image. */
	return name && strpbrk(name, ":/") ? image_name_parse(name, &(struct error){ 0 }) : NULL;
}

/* Older versions of skopeo misread a compressed archive. */
static int decompress(const struct image_staging *staging, const struct image_params *params,
		      struct error *error)
{
	g_autoptr(archive_reader) reader = archive_reader_new();
	archive_read_support_format_raw(reader);
	cleanup_fd int fd = openat(staging->fd, ARCHIVE_LINK, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	la_ssize_t size = archive_read_open_filename(reader, params->from, 1 << 16) == ARCHIVE_OK &&
					  archive_read_next_header(
						  reader, &(struct archive_entry *){ NULL }) == ARCHIVE_OK
				  ? 1
				  : -1;
	char block[1 << 16];
	for (uint64_t bytes = 0; size > 0 && bytes / 2 < params->max_bytes; bytes += (uint64_t)size)
		if ((size = archive_read_data(reader, block, sizeof(block))) > 0 &&
		    write_all(fd, block, (size_t)size) < 0)
			return fail_errno(error, "write to the state directory");
	return size < 0 ? fail(error, ERROR_INVALID, "the archive is damaged: %s",
			       archive_error_string(reader))
			: 0;
}

/* skopeo would unpack all of an OCI archive, owners included, which only root may do. */
static int extract_layout(const struct image_staging *staging, const struct image_params *params,
			  struct error *error)
{
	static const char wanted[] = "^(blobs/sha256/[0-9a-f]{64}|index\\.json|oci-layout)\\z";
	g_autoptr(archive_reader) reader = open_tar(params->from);
	struct archive_entry *entry;
	const char *path;
	int status;
	while ((status = read_next(reader, &entry, &path, error)) > 0) {
		if (!g_regex_match_simple(wanted, path, G_REGEX_RAW, 0))
			continue;
		g_autofree char *target = g_build_filename(ARCHIVE_LINK, path, NULL);
		make_parents_at(staging->fd, target, 0700);
		cleanup_fd int fd =
			openat(staging->fd, target, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
		if (fd < 0)
			return fail_errno(error, "write to the state directory");
		if (archive_read_data_into_fd(reader, fd) < ARCHIVE_WARN)
			return fail(error, ERROR_INVALID, "unpack the archive: %s",
				    archive_error_string(reader));
	}
	return status;
}

/*
 * 0 if the count cannot be read. This is only an early check, since skopeo would spend half a minute on too
 * many layers. The worker counts them again.
 */
static size_t count_oci_layers(const struct image_staging *staging, const json_t *index)
{
	const json_t *first = json_array_get(json_object_get(index, "manifests"), 0);
	const char *digest = json_string_value(json_object_get(first, "digest")) ?: "";
	if (!g_regex_match_simple("^" ID_PREFIX "[0-9a-f]{64}\\z", digest, 0, 0))
		return 0;
	g_autofree char *path = g_strconcat(ARCHIVE_LINK "/blobs/sha256/", digest + strlen(ID_PREFIX), NULL);
	g_autofree char *text = g_malloc(MAX_INDEX_BYTES);
	g_autoptr(json_t) manifest =
		read_text_at(staging->fd, path, text, MAX_INDEX_BYTES) < 0 ? NULL : json_loads(text, 0, NULL);
	return json_array_size(json_object_get(manifest, "layers"));
}

int archive_prepare(const struct image_staging *staging, const struct image_params *params,
		    struct archive_source *source, struct error *error)
{
	struct stat status;
	cleanup_free char *path = realpath(params->from, NULL);
	if (!path || access(path, R_OK) < 0 || stat(path, &status) < 0)
		return fail_errno(error, "read %s", params->from);
	bool is_layout = S_ISDIR(status.st_mode);
	if (!is_layout && !S_ISREG(status.st_mode))
		return fail(error, ERROR_INVALID, "%s is not a file; save the archive first", params->from);
	cleanup_with(contents_clear) struct contents contents = { 0 };
	if (!is_layout && inspect_archive(params, &contents, error) < 0)
		return -1;
	source->name = name_in_archive(&contents);
	if (!source->name && !params->name)
		return fail(error, ERROR_INVALID,
			    "the archive does not name its image; give it a name with --name");

	const json_t *layers = json_object_get(json_array_get(contents.docker_manifest, 0), "Layers");
	if (layers_check_count(json_array_size(layers), error) < 0)
		return -1;
	if (contents.docker_manifest)
		source->reference = "docker-archive:" ARCHIVE_LINK;
	else if (contents.oci_index || is_layout)
		source->reference = "oci:" ARCHIVE_LINK;
	if (contents.docker_manifest && contents.is_compressed)
		return decompress(staging, params, error);
	if (contents.oci_index && !contents.docker_manifest)
		return extract_layout(staging, params, error) < 0
			       ? -1
			       : layers_check_count(count_oci_layers(staging, contents.oci_index), error);
	return symlinkat(path, staging->fd, ARCHIVE_LINK) < 0
		       ? fail_errno(error, "write to the state directory")
		       : 0;
}
