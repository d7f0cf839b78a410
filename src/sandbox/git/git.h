/*
 * Git operations, done by the sandbox's own git with its rights and its network. No argument can pass for an
 * option, and a password reaches git only through its environment. Any thread may call.
 */
#pragma once

#include "base/reservation.h"
#include "sandbox/core/use.h"

/* Owns its strings. Each operation says which it reads, besides @path; those in brackets are optional. */
struct git_request {
	char *path; /* of the repository */
	char *url, *remote, *branch, *revision;
	char *name, *email, *message;
	char *mode;
	char **files;
	char *username, *password, *host, *protocol;
	char *key, *value, *scope; /* global, the default; local; or system */
	uint32_t depth;
	bool skip_tls_check, allow_empty, set_upstream, bare, staged, worktree, fetch, overwrite;
};

void git_request_clear(struct git_request *request);
#define cleanup_git_request __attribute__((cleanup(git_request_clear)))

enum git_fault {
	GIT_FAULT_NONE, /* git did not run, or did not fail */
	GIT_FAULT_OTHER,
	GIT_FAULT_CREDENTIALS,
	GIT_FAULT_NO_REPOSITORY,
	GIT_FAULT_NO_BRANCH,
	GIT_FAULT_BRANCH_EXISTS,
	GIT_FAULT_BEHIND_REMOTE,
	GIT_FAULT_LOCAL_CHANGES,
	GIT_FAULT_CONFLICT,
	GIT_FAULT_REMOTE_REFUSED,
	GIT_FAULT_TRANSPORT,
	GIT_FAULT_COUNT,
};

struct git {
	const struct sandbox_use *use;
	const struct git_request *request;
	int hangup_fd;  /* a socket whose hangup cancels the operation; or -1 */
	json_t *answer; /* an object, which an operation adds to */
	enum git_fault fault;
	struct reservation memory; /* for git's output and the answer. The caller releases it */
};

typedef int git_operation(struct git *git, struct error *error);

/* Those that reach a remote also read [username, password]. */
git_operation git_clone;             /* url [branch revision depth skip_tls_check] */
git_operation git_init;              /* [bare branch] */
git_operation git_add;               /* files */
git_operation git_commit;            /* message name email [allow_empty]; answers {hash} */
git_operation git_checkout;          /* branch */
git_operation git_reset;             /* [mode revision files] */
git_operation git_restore;           /* files [staged worktree revision] */
git_operation git_create_branch;     /* name, which it switches to */
git_operation git_delete_branch;     /* name */
git_operation git_push;              /* [remote branch set_upstream] */
git_operation git_pull;              /* [remote branch], by fast-forward only */
git_operation git_add_remote;        /* name url [fetch overwrite] */
git_operation git_set_config;        /* key value [scope] */
git_operation git_set_user;          /* name email [scope] */
git_operation git_store_credentials; /* username password [host protocol], in the home folder */

/* {[branch], [upstream, ahead, behind], files: [{path, [from], index, worktree}]}, with git's own letters. */
git_operation git_status;
git_operation git_history;       /* {commits: [{hash, author, email, timestamp, message}]} */
git_operation git_list_branches; /* {branches, [current]} */
git_operation git_list_remotes;  /* {remotes: [{name, url}]} */
git_operation git_get_config;    /* key [scope]; answers {[value]} */
