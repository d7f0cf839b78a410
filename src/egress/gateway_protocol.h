/* The frames between the engine and its gateway, a process that it starts when a sandbox first calls out. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "egress/policy.h"
#include "egress/remedy.h"

#define GATEWAY_PROGRAM "sandlot-http"
#define GATEWAY_ARGUMENT "--gateway"

enum package_tool {
	PACKAGE_TOOL_PIP,
	PACKAGE_TOOL_NPM,
	PACKAGE_TOOL_APT,
	PACKAGE_TOOL_COUNT
};

enum {
	URL_KEY_BYTES = 32
};

struct gateway_attach {
	struct policy policy;
	enum package_tool expected_tool; /* whose indexes are about to be wanted; or PACKAGE_TOOL_COUNT */
	bool has_logins;                 /* the sandbox is lent the host's logins for its indexes */
	unsigned char url_key[URL_KEY_BYTES]; /* the engine's, so that links outlast a gateway */
};

/* gateway/name_budget.h says what this budget is for. */
#define NAME_BUDGET 32
#define INDEXES_CLOSED                                                                                                \
	"The package indexes are closed to this sandbox until it is next started, because it asked for " G_STRINGIFY( \
		NAME_BUDGET) " names that they did not serve, and such names can carry data out."

enum {
	MAX_FETCHES = 8 /* at once, from the indexes, for one sandbox */
};

enum name_status {
	NAME_SERVED,
	NAME_MISSING, /* the index said that it has no such thing */
	NAME_FAILED   /* it gave any other answer, or none */
};

struct charged_name {
	unsigned char sha256[32];
	enum name_status status;
};

/*
 * What the gateway knows of one sandbox that must outlast a handover, and the gateway itself. It is a file in
 * memory, which the engine makes, zeroed, and only reads.
 */
struct gateway_state {
	pid_t gateway; /* the process whose connections are counted */
	atomic_int connections;
	int64_t closed_us; /* when a request was last refused because the budget was spent */
	unsigned charged_count;
	struct charged_name charged[NAME_BUDGET + MAX_FETCHES];
};

/*
 * The gateway's standard input is its socket. A handover arrives there with these descriptors, and the
 * gateway serves that sandbox until either side closes the channel.
 */
enum {
	ATTACH_CHANNEL,
	ATTACH_PROXY,
	ATTACH_RESOLVER,
	ATTACH_STATE,
	ATTACH_FD_COUNT
};

/* Gateway to engine, on the channel. A refusal is sent before the sandbox hears of it. */
struct gateway_note {
	enum {
		NOTE_READY,
		NOTE_FAILED,  /* in place of NOTE_READY */
		NOTE_REFUSAL, /* the message is a hint */
		NOTE_FAULT,   /* the same, for a failure that the sandbox's code cannot have caused */
	} kind;
	int64_t time_us;
	struct error error;
	struct remedy remedy; /* of a refusal. The engine words it, since only that knows the door */
};
