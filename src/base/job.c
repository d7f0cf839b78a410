#include "base/job.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

static uint32_t count_strings(char **strings)
{
	uint32_t count = 0;
	while (strings[count])
		count++;
	return count;
}

static void put_string(FILE *stream, const char *string)
{
	fwrite(string, 1, strlen(string) + 1, stream);
}

int job_encode(const struct job *job, struct error *error)
{
	struct job_header header;
	memset(&header, 0, sizeof(header)); /* the padding enters the sandbox too */
	header.tag = job->tag;
	header.argument_count = count_strings(job->argv);
	header.variable_count = count_strings(job->env);
	header.has_stdin = job->has_stdin;
	header.has_driver_socket = job->has_driver_socket;
	header.on_terminal = job->on_terminal;

	cleanup_free char *text = NULL;
	size_t text_size = 0;
	FILE *stream = open_memstream(&text, &text_size);
	if (!stream)
		return fail_errno(error, "encode the job");
	fwrite(&header, sizeof(header), 1, stream);
	put_string(stream, job->cwd);
	put_string(stream, job->script_name);
	for (char **argument = job->argv; *argument; argument++)
		put_string(stream, *argument);
	for (char **variable = job->env; *variable; variable++)
		put_string(stream, *variable);
	if (fclose(stream) != 0)
		return fail_errno(error, "encode the job");

	cleanup_fd int fd = memfd_create("job", MFD_CLOEXEC);
	if (fd < 0 || write_all(fd, text, text_size) < 0 || write_all(fd, job->script, job->script_size) < 0)
		return fail_errno(error, "store the job");
	return steal_fd(&fd);
}

struct reader {
	char *next;
	char *end;
};

static char *read_string(struct reader *reader)
{
	char *string = reader->next;
	char *nul = memchr(string, '\0', (size_t)(reader->end - string));
	if (!nul)
		return NULL;
	reader->next = nul + 1;
	return string;
}

static char **read_strings(struct reader *reader, uint32_t count)
{
	char **strings = calloc((size_t)count + 1, sizeof(*strings));
	for (uint32_t i = 0; strings && i < count; i++) {
		strings[i] = read_string(reader);
		if (!strings[i]) {
			free(strings);
			return NULL;
		}
	}
	return strings;
}

int job_decode(int job_fd, struct job *job, struct error *error)
{
	struct stat status;
	struct job_header header;
	if (fstat(job_fd, &status) < 0 || status.st_size < (off_t)sizeof(header))
		return fail(error, ERROR_INTERNAL, "the job is cut short");
	char *bytes = malloc((size_t)status.st_size);
	if (!bytes || pread(job_fd, bytes, (size_t)status.st_size, 0) != status.st_size) {
		free(bytes);
		return fail_errno(error, "read the job");
	}
	memcpy(&header, bytes, sizeof(header));

	struct reader reader = { .next = bytes + sizeof(header), .end = bytes + status.st_size };
	job->tag = header.tag;
	job->has_stdin = header.has_stdin;
	job->has_driver_socket = header.has_driver_socket;
	job->on_terminal = header.on_terminal;
	job->cwd = read_string(&reader);
	job->script_name = read_string(&reader);
	job->argv = read_strings(&reader, header.argument_count);
	job->env = read_strings(&reader, header.variable_count);
	job->script = reader.next;
	job->script_size = (size_t)(reader.end - reader.next);
	if (!job->cwd || !job->script_name || !job->argv || !job->env || !job->argv[0])
		return fail(error, ERROR_INTERNAL, "the job is malformed");
	return 0;
}
