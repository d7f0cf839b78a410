#include "cli/common/lines.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "util/text.h"

enum {
	IDLE_MS = 1000
};

static enum line_kind read_any_line(struct line_reader *reader, GString *line, size_t max_bytes,
				    struct error *error)
{
	size_t length = 0;
	g_string_truncate(line, 0);
	for (const char *newline = NULL; !newline;) {
		if (reader->start == reader->end) {
			while (reader->on_idle &&
			       poll(&(struct pollfd){ reader->fd, POLLIN }, 1, IDLE_MS) == 0)
				reader->on_idle();
			ssize_t size =
				TEMP_FAILURE_RETRY(read(reader->fd, reader->buffer, sizeof(reader->buffer)));
			if (size < 0 && errno == EAGAIN) {
				poll(&(struct pollfd){ .fd = reader->fd, .events = POLLIN }, 1, -1);
				continue;
			}
			if (size < 0)
				return fail_errno(error, "read the input");
			if (size == 0 && length == 0)
				return LINE_NONE;
			if (size == 0)
				break;
			reader->start = 0;
			reader->end = (size_t)size;
		}
		const char *piece = reader->buffer + reader->start;
		newline = memchr(piece, '\n', reader->end - reader->start);
		size_t size = newline ? (size_t)(newline - piece) : reader->end - reader->start;
		length += size;
		if (length <= max_bytes)
			g_string_append_len(line, piece, (gssize)size);
		reader->start += size + (newline != NULL);
	}
	reader->number++;
	return length > max_bytes ? LINE_TOO_LONG : LINE_READ;
}

enum line_kind line_read(struct line_reader *reader, GString *line, size_t max_bytes, struct error *error)
{
	for (;;) {
		enum line_kind kind = read_any_line(reader, line, max_bytes, error);
		if (kind != LINE_READ)
			return kind;
		/* On any line, since job files are often joined with cat. */
		size_t size = line->len;
		g_string_erase(line, 0, text_skip_bom(line->str, &size) - line->str);
		if (strspn(line->str, " \t\r") < line->len)
			return LINE_READ;
	}
}
