/*
 * Which servers belong to the cluster. The file lists them, but it reaches the servers at different times; so
 * a server that is not in our copy belongs too, for as long as it answers heartbeats.
 */
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "cluster/internal.h"
#include "http/listen.h"

struct listing {
	char *addresses[CLUSTER_MAX_SERVERS];
	bool is_draining[CLUSTER_MAX_SERVERS];
};

static void listing_clear(struct listing *listing)
{
	for (unsigned i = 0; i < CLUSTER_MAX_SERVERS; i++)
		g_free(listing->addresses[i]);
}

static int read_line(struct listing *listing, char *line, struct error *error)
{
	*strchrnul(line, '#') = '\0';
	if (!*g_strstrip(line))
		return 0;
	g_auto(GStrv) words = g_regex_split_simple("\\s+", line, G_REGEX_RAW, 0);
	guint64 number = 0;
	g_autofree char *host = words[1] ? address_host(words[1]) : NULL;
	if (!host || (words[2] && (words[3] || g_ascii_strcasecmp(words[2], "draining") != 0)))
		return fail(error, ERROR_INVALID,
			    "expected NUMBER HOST:PORT, and then `draining` or nothing");
	if (!g_ascii_string_to_unsigned(words[0], 10, 0, CLUSTER_MAX_SERVERS - 1, &number, NULL))
		return fail(error, ERROR_INVALID, "a server's number is from 0 to %d",
			    CLUSTER_MAX_SERVERS - 1);
	if (listing->addresses[number])
		return fail(error, ERROR_INVALID, "server %u is listed twice", (unsigned)number);
	listing->addresses[number] = g_strdup(words[1]);
	listing->is_draining[number] = words[2] != NULL;
	return 0;
}

static void apply_listing(struct cluster *cluster, struct listing *listing)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	unsigned own = cluster->config.number;
	cluster->is_draining = listing->is_draining[own] || !listing->addresses[own];
	for (unsigned i = 0; i < CLUSTER_MAX_SERVERS; i++) {
		g_free(cluster->members[i].listed);
		cluster->members[i].listed = g_steal_pointer(&listing->addresses[i]);
	}
}

/*
 * One thread at a time calls this. Each version of the file is parsed once, so a bad one is not reported
 * every second.
 */
int members_read(struct cluster *cluster, struct error *error)
{
	g_autofree char *text = NULL;
	size_t size = 0;
	g_autoptr(GError) failure = NULL;
	if (!g_file_get_contents(cluster->config.file, &text, &size, &failure))
		text = g_strdup(failure->message);
	if (g_strcmp0(text, cluster->file_text) == 0)
		return 0;
	g_free(cluster->file_text);
	cluster->file_text = g_strdup(text);
	if (failure)
		return fail(error, ERROR_INVALID, "%s", text);
	if (strlen(text) != size)
		return fail(error, ERROR_INVALID, "%s must be text in UTF-8", cluster->config.file);

	cleanup_with(listing_clear) struct listing listing = { 0 };
	g_auto(GStrv) lines = g_regex_split_simple("\r\n?|\n", text_skip_bom(text, &size), G_REGEX_RAW, 0);
	for (unsigned i = 0; lines[i]; i++)
		if (read_line(&listing, lines[i], error) < 0)
			return fail_context(error, "%s, line %u", cluster->config.file, i + 1);
	apply_listing(cluster, &listing);
	return 0;
}

static bool belongs(const struct member *member)
{
	return member->listed || (member->announced && !member->is_silent);
}

bool members_include(struct cluster *cluster, unsigned number)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	return number == cluster->config.number ||
	       (number < CLUSTER_MAX_SERVERS && belongs(&cluster->members[number]));
}

bool member_is_silent(struct cluster *cluster, unsigned number)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	return cluster->members[number].is_silent;
}

struct servers members_others(struct cluster *cluster)
{
	struct servers others = { 0 };
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	for (unsigned i = 0; i < CLUSTER_MAX_SERVERS; i++)
		if (i != cluster->config.number && belongs(&cluster->members[i]))
			others.numbers[others.count++] = i;
	return others;
}

/* Rendezvous hashing: adding or removing a server changes the home of only the names that it takes or had. */
unsigned members_home(struct cluster *cluster, uint64_t tenant, const char *name, const bool *is_passed_over)
{
	unsigned home = cluster->config.number;
	g_autofree char *highest = NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	for (unsigned i = 0; i < CLUSTER_MAX_SERVERS; i++) {
		if (!cluster->members[i].listed || is_passed_over[i])
			continue;
		g_autofree char *pair = g_strdup_printf("%u %" PRIu64 " %.256s", i, tenant, name);
		g_autofree char *score = g_compute_checksum_for_string(G_CHECKSUM_SHA256, pair, -1);
		if (g_strcmp0(score, highest) > 0) {
			g_free(highest);
			highest = g_steal_pointer(&score);
			home = i;
		}
	}
	return home;
}

/*
 * A DNS name may take half a minute to follow a pod that has moved, so the address that the server announced
 * comes first, unless the server is silent.
 */
char *member_address(struct cluster *cluster, unsigned number)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	const struct member *member = &cluster->members[number];
	return g_strdup((member->is_silent ? member->listed ?: member->announced
					   : member->announced ?: member->listed) ?: "");
}
