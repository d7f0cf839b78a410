/*
 * A Python context keeps a forked copy of itself, its standby, to take over after a crash. Memory that the
 * interpreter overwrites or frees lives on in the standby, and counts against the box's limit. So at that
 * limit a standby is killed first, if it has enough memory of its own for that to help, and such a kill is no
 * breach. One that shares nearly all its memory is spared, to take over from an interpreter that is too
 * large.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct launched_box;
struct launcher;

enum {
	MAX_RANKED_STANDBYS = 8
};

struct standby {
	pid_t pid;
	uint64_t own_bytes;          /* that it shares with no other process */
	int64_t measured_room_bytes; /* the largest process's room to grow, at that time */
	int score_offset;            /* added to the oom_score_adj that other processes have */
};

/* The state of standbys_rank for one box. */
struct standby_watch {
	bool is_on;            /* the client has said that a standby may be large */
	uint64_t memory_kills; /* the kernel's count, at the last check */
	uint64_t used_bytes;   /* the box's memory use, at the last check */
	int64_t next_check_us; /* until then, a box whose use has not changed is skipped */
	unsigned count;
	struct standby ranked[MAX_RANKED_STANDBYS];
};

/* Without cgroups, for a box that is past its limit: kills standbys. Returns how much that will free. */
uint64_t standbys_kill(const struct launched_box *box);

/*
 * With cgroups, where the kernel chooses whom to kill: sets each process's oom_score_adj so that it chooses
 * as above, and counts the standbys that it has killed.
 */
void standbys_rank(const struct launcher *launcher, struct launched_box *box);
