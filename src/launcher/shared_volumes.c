#include "launcher/shared_volumes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"
#include "launcher/inspect.h"

#define WRITTEN_KEY "write_bytes:"

static ino_t inode_of(int fd)
{
	struct stat status;
	return fstat(fd, &status) < 0 ? 0 : status.st_ino;
}

void shared_volumes_open(struct launched_box *box, int control_fd)
{
	bool any_writable = false;
	for (unsigned i = 0; i < box->volumes.count; i++) {
		if (box->volumes.writable_fds[i] < 0)
			continue;
		box->shared.accounts[i].volume_inode = inode_of(box->volumes.lock_fds[i]);
		any_writable = true;
	}
	if (!any_writable)
		return;
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/io", box->guest_pid);
	box->shared.guest_io_fd = open(path, O_RDONLY | O_CLOEXEC);
	box->shared.control_fd = fcntl(control_fd, F_DUPFD_CLOEXEC, 0);
}

void shared_volumes_close(struct shared_volumes *shared)
{
	close_fd(&shared->guest_io_fd);
	close_fd(&shared->control_fd);
}

/*
 * A process's count includes the children that it has waited for, so the guest's has those that have ended.
 */
static uint64_t read_written_bytes(const struct launched_box *box)
{
	char guest_io[512] = "";
	if (pread(box->shared.guest_io_fd, guest_io, sizeof(guest_io) - 1, 0) < 0)
		return 0;
	uint64_t bytes = keyed_number(guest_io, WRITTEN_KEY);
	cleanup_dir DIR *processes = fdopendir(open_in_box(box, "/proc"));
	for_each_process(process_fd, processes)
		bytes += keyed_number(read_process_file(process_fd, "io", WRITTEN_KEY) ?: "", WRITTEN_KEY);
	return bytes;
}

/*
 * How much growth of @account's volume is explained by another box's count rising to @written_bytes. That box
 * may have written elsewhere, so it explains no more, in all, than its own limit would let it add to the
 * volume.
 */
static uint64_t bytes_explained(const struct volume_account *account, const struct launched_box *writer,
				uint64_t written_bytes)
{
	uint64_t most_bytes = writer->limits.disk_bytes;
	for (unsigned i = 0; account->volume_inode && i < writer->volumes.count; i++)
		if (writer->shared.accounts[i].volume_inode == account->volume_inode)
			return MIN(written_bytes, most_bytes) - MIN(writer->shared.written_bytes, most_bytes);
	return 0;
}

void shared_volumes_count_writes(struct launched_box *boxes, struct launched_box *writer)
{
	uint64_t written_bytes = writer->shared.guest_io_fd < 0 ? 0 : read_written_bytes(writer);
	/* The sum falls when a process cannot be read, or ends with no parent waiting for it. */
	if (written_bytes <= writer->shared.written_bytes)
		return;
	for (struct launched_box *box = boxes; box; box = box->next) {
		for (unsigned i = 0; i < box->volumes.count; i++) {
			struct volume_account *account = &box->shared.accounts[i];
			if (box == writer)
				account->own.bytes += written_bytes - writer->shared.written_bytes;
			else
				account->others.bytes += bytes_explained(account, writer, written_bytes);
		}
	}
	writer->shared.written_bytes = written_bytes;
}

void shared_volumes_walk_begin(struct launched_box *box)
{
	for (unsigned i = 0; i < box->volumes.count; i++) {
		struct volume_account *account = &box->shared.accounts[i];
		account->own.before_walk_bytes = account->own.bytes;
		account->others.before_walk_bytes = account->others.bytes;
	}
}

/* Lowers *@bytes by @most_bytes, or to 0. Returns by how much. */
static uint64_t deduct(uint64_t *bytes, uint64_t most_bytes)
{
	uint64_t deducted = MIN(*bytes, most_bytes);
	*bytes -= deducted;
	return deducted;
}

static void update_account(struct volume_account *account, uint64_t bytes)
{
	if (bytes >= account->bytes) {
		account->unexplained_bytes += bytes - account->bytes;
	} else {
		/* Nothing says whose files were deleted. They come off this box's charge first, in case they
		 * were its own. */
		deduct(&account->unexplained_bytes, account->bytes - bytes);
		account->excused_bytes = MIN(account->excused_bytes, bytes - account->unexplained_bytes);
	}
	account->bytes = bytes;
	deduct(&account->unexplained_bytes, account->own.bytes);
	account->excused_bytes += deduct(&account->unexplained_bytes, account->others.bytes);

	/* The walk may have missed what was written while it ran, so that counts for the next one too. */
	account->own.bytes -= account->own.before_walk_bytes;
	account->others.bytes -= account->others.before_walk_bytes;
}

static uint64_t total_excused_bytes(const struct launched_box *box)
{
	uint64_t bytes = 0;
	for (unsigned i = 0; i < box->volumes.count; i++)
		bytes += box->shared.accounts[i].excused_bytes;
	return bytes;
}

void shared_volumes_walk_end(struct launched_box *boxes, struct launched_box *box, struct disk_use *use)
{
	if (box->shared.guest_io_fd < 0)
		return;
	/* The other boxes' counts are a tick old, which matters only if this box could be killed now. */
	bool may_be_over = use->bytes > box->limits.disk_bytes + total_excused_bytes(box);
	for (struct launched_box *writer = boxes; writer; writer = writer->next)
		if (writer == box || may_be_over)
			shared_volumes_count_writes(boxes, writer);
	for (unsigned i = 0; i < box->volumes.count; i++)
		update_account(&box->shared.accounts[i], use->volume_bytes[i]);
	use->bytes -= total_excused_bytes(box);
}
