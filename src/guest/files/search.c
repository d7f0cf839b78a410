/* Listing a folder, whole or filtered by name and by content. */
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <wctype.h>

#include "base/clock.h"
#include "base/tree.h"
#include "guest/files/operations.h"

enum {
	SEARCH_TIME_MS = 10000,
	HANGUP_CHECK_MS = 100,
	BLOCK_BYTES = 64 << 10,
	LEAD_BYTES = 200, /* of a long line, before the match */
	EXCERPT_BYTES = LEAD_BYTES + FILE_PATTERN_SIZE,
};

struct search {
	const struct file_request *request;
	uint32_t sent;
	uint32_t unreadable;
	int64_t deadline_us;
	int64_t next_check_us;
	bool stopped;
};

static bool may_continue(struct search *search)
{
	int64_t now_us = clock_now_us();
	if (now_us >= search->next_check_us) {
		search->next_check_us = deadline_after_ms(HANGUP_CHECK_MS);
		search->stopped |= now_us >= search->deadline_us ||
				   poll(&(struct pollfd){ .fd = CHANNEL_FD, .events = POLLIN }, 1, 0) > 0;
	}
	return !search->stopped;
}

static void send_match(struct search *search, const struct file_record *record, const char *path,
		       const char *detail)
{
	search->stopped |= search->sent == search->request->limit;
	if (!search->stopped) {
		send_record(record, path, detail);
		search->sent++;
	}
}

/* The search of one file's content. A line longer than a block is seen in overlapping parts. */
struct scan {
	const char *path;
	struct file_record record;
	uint64_t reported_line;
};

/* The next character of UTF-8, in lower case. A byte that begins none stands for itself. */
static long next_folded_character(const char **text)
{
	wchar_t character;
	int size = mbtowc(&character, *text, MB_LEN_MAX);
	if (size <= 0)
		return -(long)(unsigned char)*(*text)++;
	*text += size;
	return (long)towlower(towupper((wint_t)character));
}

static const char *find_in_any_case(const char *line, const char *text)
{
	const char *byte = text;
	while (*byte && (unsigned char)*byte < 0x80)
		byte++;
	if (!*byte)
		return strcasestr(line, text);
	for (; *line; line++) {
		const char *have = line, *want = text;
		bool is_same = true;
		while (is_same && *want)
			is_same = *have && next_folded_character(&have) == next_folded_character(&want);
		if (is_same)
			return line;
	}
	return NULL;
}

static void scan_line(struct search *search, struct scan *scan, const char *line)
{
	const struct file_request *request = search->request;
	const char *match = request->flags & FILE_IGNORE_CASE ? find_in_any_case(line, request->text)
							      : strstr(line, request->text);
	if (!match || scan->reported_line == scan->record.line)
		return;
	scan->reported_line = scan->record.line;

	size_t length = strlen(line);
	length -= line[length - 1] == '\r';
	size_t start =
		length > EXCERPT_BYTES && match - line > LEAD_BYTES ? (size_t)(match - line) - LEAD_BYTES : 0;
	char excerpt[EXCERPT_BYTES + 1];
	snprintf(excerpt, sizeof(excerpt), "%.*s", (int)(length - start), line + start);
	send_match(search, &scan->record, scan->path, excerpt);
}

/* Returns how many bytes at the end of @block must be seen again, with what follows them. */
static size_t scan_block(struct search *search, struct scan *scan, char *block, size_t size, bool last)
{
	char *line = block;
	block[size] = '\0';
	for (char *end; (end = strchr(line, '\n')); line = end + 1, scan->record.line++) {
		*end = '\0';
		scan_line(search, scan, line);
	}
	size_t rest = (size_t)(block + size - line);
	if (!last && rest < BLOCK_BYTES)
		return rest;
	scan_line(search, scan, line);
	return MIN(rest, EXCERPT_BYTES);
}

static void scan_file(struct search *search, const struct tree_entry *entry)
{
	static char block[BLOCK_BYTES + 1];
	struct stat status;
	cleanup_fd int fd = openat(entry->parent_fd, entry->name,
				   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	search->unreadable += fd < 0 && errno == EACCES;
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return;

	setlocale(LC_CTYPE, "C.UTF-8");
	struct scan scan = { .path = entry->path, .record = { .info = info_of(&status), .line = 1 } };
	size_t kept = 0;
	for (ssize_t size = 1; size > 0 && may_continue(search);) {
		size = read(fd, block + kept, BLOCK_BYTES - kept);
		/* As for grep, a NUL marks a file as binary. */
		if (size < 0 || memchr(block + kept, '\0', (size_t)size))
			return;
		size_t filled = kept + (size_t)size;
		kept = scan_block(search, &scan, block, filled, size == 0);
		memmove(block, block + filled - kept, kept);
	}
}

static void list_entry(struct search *search, const struct tree_entry *entry)
{
	struct file_record record = { 0 };
	char link_target[PATH_MAX];
	if (describe_at(entry->parent_fd, entry->name, &record.info, link_target) == 0)
		send_match(search, &record, entry->path, link_target);
}

static enum tree_step search_entry(const struct tree_entry *entry, void *user)
{
	struct search *search = user;
	const struct file_request *request = search->request;
	bool wanted = !request->glob[0] ||
		      glob_matches(request->glob, entry->path, request->flags & FILE_IGNORE_CASE);
	if (wanted && !request->text[0])
		list_entry(search, entry);
	else if (wanted && S_ISREG(entry->status.stx_mode))
		scan_file(search, entry);
	if (!may_continue(search))
		return TREE_STOP;
	if ((uint32_t)entry->depth == request->depth)
		return TREE_SKIP;
	/* tree_walk treats an unreadable folder as an empty one. */
	search->unreadable += S_ISDIR(entry->status.stx_mode) &&
			      faccessat(entry->parent_fd, entry->name, R_OK | X_OK, 0) < 0 && errno == EACCES;
	return TREE_CONTINUE;
}

int list_folder(const struct file_request *request, struct file_reply *reply)
{
	cleanup_fd int folder_fd = open_folder(request->path, &reply->error);
	if (folder_fd < 0)
		return -1;
	begin_stream(reply);
	struct search search = { .request = request, .deadline_us = deadline_after_ms(SEARCH_TIME_MS) };
	reply->truncated = tree_walk(folder_fd, ".", search_entry, &search) != TREE_WALKED;
	reply->unreadable = search.unreadable;
	return 0;
}
