/*
 * The frames between the engine (engine/box/network.h) and the gateway (gateway/gateway.h), a process that
 * the engine starts when a sandbox first uses the network.
 */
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

/* Engine to gateway: serve one sandbox, under this policy. It comes with the ATTACH_* descriptors. */
struct gateway_attach {
	struct policy policy;
	enum package_tool expected_tool;      /* whose indexes to preload; PACKAGE_TOOL_COUNT for none */
	bool has_logins;                      /* the sandbox may use the host's index logins */
	unsigned char url_key[URL_KEY_BYTES]; /* the engine's, so sealed URLs outlast a gateway */
};

/* gateway/name_budget.h says what this budget is for. */
#define NAME_BUDGET 32
#define INDEXES_CLOSED                                                                                                \
	"The package indexes are closed to this sandbox until it is next started, because it asked for " G_STRINGIFY( \
		NAME_BUDGET) " names that they did not serve, and such names can carry data out."

enum {
	MAX_FETCHES = 8 /* requests to the package indexes at once, for each sandbox */
};

enum name_status {
	NAME_SERVED,
	NAME_MISSING, /* the index said that it has no such thing */
	NAME_FAILED   /* the index gave any other answer, or none */
};

struct charged_name {
	unsigned char sha256[32];
	enum name_status status;
};

/*
 * The gateway's record of one sandbox, which must survive a detach and a crash of the gateway. It lives in a
 * memfd that the engine creates, zeroed, and afterwards only reads.
 */
struct gateway_state {
	pid_t gateway; /* the process whose connections are counted */
	atomic_int connections;
	int64_t closed_us; /* when a request was last refused because the name budget was spent */
	unsigned charged_count;
	struct charged_name charged[NAME_BUDGET + MAX_FETCHES];
};

/*
 * The gateway's standard input is a socket, on which each struct gateway_attach arrives with these
 * descriptors. The gateway serves that sandbox until either side closes the channel.
 */
enum {
	ATTACH_CHANNEL,
	ATTACH_PROXY,
	ATTACH_RESOLVER,
	ATTACH_STATE,
	ATTACH_FD_COUNT
};

/* Gateway to engine, on the channel. A refusal is sent here before the sandbox gets its reply. */
struct gateway_note {
	enum {
		NOTE_READY,
		NOTE_FAILED,  /* in place of NOTE_READY */
		NOTE_REFUSAL, /* the policy refused something; the message is the run's hint */
		NOTE_FAULT,   /* a hint about a failure that the sandbox's code cannot have caused */
	} kind;
	int64_t time_us;
	struct error error;
	struct remedy remedy; /* for a refusal; the engine words it, since only the engine knows the door */
};
