/* A file's details, as a struct and as JSON. */
#include <string.h>
#include <sys/stat.h>

#include "engine/box/files/internal.h"
#include "util/tokens.h"

void file_entry_fill(struct file_entry *entry, const char *path, const struct file_info *info,
		     const char *link_target)
{
	if (entry)
		*entry = (struct file_entry){
			.path = g_strdup(path),
			.info = *info,
			.link_target = S_ISLNK(info->mode) ? g_strdup(link_target) : NULL,
		};
}

void file_entry_clear(struct file_entry *entry)
{
	g_free(entry->path);
	g_free(entry->link_target);
	g_free(entry->text);
	*entry = (struct file_entry){ 0 };
}

static void set_bytes(json_t *object, const char *member, const char *base64_member, const char *bytes)
{
	json_object_set_new(object, member, text_or_null(bytes));
	if (!g_utf8_validate(bytes, -1, NULL)) {
		g_autofree char *encoded = g_base64_encode((const guchar *)bytes, strlen(bytes));
		json_object_set_new(object, base64_member, json_string(encoded));
	}
}

void json_set_path(json_t *object, const char *path)
{
	set_bytes(object, "path", "path_base64", path);
}

static const char *type_name(uint32_t mode)
{
	static const char *const names[(S_IFMT >> 12) + 1] = {
		[S_IFREG >> 12] = "file",   [S_IFDIR >> 12] = "directory", [S_IFLNK >> 12] = "symlink",
		[S_IFIFO >> 12] = "fifo",   [S_IFSOCK >> 12] = "socket",   [S_IFCHR >> 12] = "device",
		[S_IFBLK >> 12] = "device",
	};
	return names[(mode & S_IFMT) >> 12];
}

json_t *file_entry_to_json(const struct file_entry *entry)
{
	const struct file_info *info = &entry->info;
	g_autofree char *name = g_path_get_basename(entry->path);
	json_t *object = json_pack("{so}", "name", text_or_null(name));
	json_set_path(object, entry->path);
	json_object_set_new(object, "type", text_or_null(type_name(info->mode)));
	json_object_set_new(object, "size", json_integer((json_int_t)info->size));
	json_object_set_new(object, "mode", json_sprintf("%04o", info->mode & ALLPERMS));
	/*
	 * To time_to_json, 0 means no time. Setting the lowest bit, which is never shown, keeps a file dated
	 * at the epoch from reading as that.
	 */
	json_object_set_new(object, "modified_at", time_to_json(info->modified_ns / 1000 | 1));
	if (entry->link_target) {
		set_bytes(object, "target", "target_base64", entry->link_target);
		json_object_set_new(object, "target_type", text_or_null(type_name(info->target_mode)));
	}
	if (entry->text) {
		json_object_set_new(object, "line", json_integer((json_int_t)entry->line));
		json_object_set_new(object, "text", text_or_null(entry->text));
	}
	return object;
}
