#include "engine/supply/pool.h"

#include <string.h>

#include "backend/process.h"

enum {
	BUCKET_COUNT = 4,
	IMAGE_BUCKET_IDLE_US = 300000000,
	/* Building a box would slow the short run that has just taken one. */
	REFILL_DELAY_US = 10000
};

/* The warm Python that a caller would use, or that waits in a box. */
struct worker_choice {
	uint64_t tenant;
	enum warm_flavour worker;
};

struct ready_box {
	struct box *box;
	struct worker_choice prepared;
};

/* The ready boxes of one image. The first bucket is for the host root, the rest for the images last used. */
struct pool_bucket {
	struct image *image;
	GQueue ready; /* of struct ready_box */
	struct worker_choice latest;
	bool failing; /* the filler leaves it alone until the next caller comes */
	int64_t used_us;
};

struct pool {
	struct backend *backend;
	struct limits limits;
	unsigned size;
	GThread *filler;

	GMutex lock;
	GCond changed;
	struct pool_bucket buckets[BUCKET_COUNT];
	bool closing;
};

static void ready_box_free(void *value)
{
	struct ready_box *ready = value;
	box_ops(ready->box)->destroy(ready->box);
	g_free(ready);
}

static void bucket_clear(struct pool_bucket *bucket)
{
	g_queue_clear_full(&bucket->ready, ready_box_free);
	image_unref(bucket->image);
	*bucket = (struct pool_bucket){ 0 };
}

/* The emptiest bucket with room, or NULL. Also clears the buckets of images that have gone unused. */
static struct pool_bucket *choose_bucket_to_fill(struct pool *pool)
{
	struct pool_bucket *chosen = NULL;
	for (struct pool_bucket *bucket = pool->buckets; bucket < pool->buckets + BUCKET_COUNT; bucket++) {
		if (bucket->image && g_get_monotonic_time() - bucket->used_us > IMAGE_BUCKET_IDLE_US)
			bucket_clear(bucket);
		if ((bucket->image || bucket == pool->buckets) && !bucket->failing &&
		    bucket->ready.length < (chosen ? chosen->ready.length : pool->size))
			chosen = bucket;
	}
	return chosen;
}

/* Call with the lock held. It is released while the box is built. */
static void add_box(struct pool *pool, struct pool_bucket *bucket)
{
	const struct backend_ops *ops = pool->backend->ops;
	cleanup_image struct image *image = image_ref(bucket->image);
	struct worker_choice choice = bucket->latest;
	g_mutex_unlock(&pool->lock);

	struct error error;
	struct box_params params = { .limits = pool->limits, .image = image };
	struct box *box = ops->create(pool->backend, &params, &error);
	if (box)
		box->image = image_ref(image);
	if (box && choice.worker != WARM_NONE)
		ops->prepare_worker(box, choice.tenant, choice.worker);

	g_mutex_lock(&pool->lock);
	if (!box)
		bucket->failing = bucket->image == image;
	else if (bucket->image == image)
		g_queue_push_tail(&bucket->ready,
				  g_memdup2(&(struct ready_box){ box, choice }, sizeof(struct ready_box)));
	else
		ops->destroy(box);
}

/* When to add a box to @bucket, which may be NULL. A bucket that lacks only one box can wait. */
static int64_t refill_time_us(const struct pool *pool, const struct pool_bucket *bucket)
{
	if (!bucket)
		return g_get_monotonic_time() + IMAGE_BUCKET_IDLE_US / 4;
	return pool->size > 1 && bucket->ready.length == pool->size - 1 ? bucket->used_us + REFILL_DELAY_US
									: 0;
}

static void *filler_main(void *user)
{
	struct pool *pool = user;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pool->lock);
	while (!pool->closing) {
		struct pool_bucket *bucket = choose_bucket_to_fill(pool);
		int64_t due_us = refill_time_us(pool, bucket);
		if (bucket && due_us <= g_get_monotonic_time())
			add_box(pool, bucket);
		else
			g_cond_wait_until(&pool->changed, &pool->lock, due_us);
	}
	return NULL;
}

struct pool *pool_new(struct backend *backend, const struct limits *limits, unsigned size)
{
	struct pool *pool = g_new(struct pool, 1);
	*pool = (struct pool){
		.backend = backend, .limits = *limits, .size = size, .buckets[0].latest.worker = WARM_NONE
	};
	g_mutex_init(&pool->lock);
	g_cond_init(&pool->changed);
	/* If it has no thread, it stays empty, and each caller builds a box. */
	if (size > 0)
		pool->filler = g_thread_try_new("pool", filler_main, pool, NULL);
	return pool;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	g_mutex_lock(&pool->lock);
	pool->closing = true;
	g_cond_signal(&pool->changed);
	g_mutex_unlock(&pool->lock);
	if (pool->filler)
		g_thread_join(pool->filler);
	for (int i = 0; i < BUCKET_COUNT; i++)
		bucket_clear(&pool->buckets[i]);
	g_cond_clear(&pool->changed);
	g_mutex_clear(&pool->lock);
	g_free(pool);
}

/*
 * Finds the bucket of @image, or reuses the one least recently used. A ready box does not keep its image from
 * being removed, so buckets go by edition, which changes if the image is added again.
 */
static struct pool_bucket *find_bucket(struct pool *pool, const struct image *image)
{
	if (!image)
		return pool->buckets;
	struct pool_bucket *oldest = pool->buckets + 1;
	for (struct pool_bucket *bucket = oldest; bucket < pool->buckets + BUCKET_COUNT; bucket++) {
		if (bucket->image && bucket->image->key.edition == image->key.edition)
			return bucket;
		if (bucket->used_us < oldest->used_us)
			oldest = bucket;
	}
	bucket_clear(oldest);
	oldest->image = image_copy_unlocked(image);
	return oldest;
}

static int compare_worker(const void *ready, const void *choice)
{
	const struct worker_choice *prepared = &((const struct ready_box *)ready)->prepared, *wanted = choice;
	return prepared->worker != wanted->worker || prepared->tenant != wanted->tenant;
}

/*
 * Takes the oldest box that has the worker last asked for, or else the oldest of all. So the mix of ready
 * boxes follows the mix of callers.
 */
static struct box *pop_best(struct pool_bucket *bucket)
{
	GList *link =
		g_queue_find_custom(&bucket->ready, &bucket->latest, compare_worker) ?: bucket->ready.head;
	if (!link)
		return NULL;
	g_autofree struct ready_box *ready = link->data;
	g_queue_delete_link(&bucket->ready, link);
	return ready->box;
}

static struct box *take_ready(struct pool *pool, const struct image *image, struct worker_choice choice)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pool->lock);
	struct pool_bucket *bucket = find_bucket(pool, image);
	bucket->latest = choice;
	bucket->failing = false;
	bucket->used_us = g_get_monotonic_time();
	g_cond_signal(&pool->changed);

	struct box *box;
	while ((box = pop_best(bucket)) && box_is_dead(box))
		box_ops(box)->destroy(box);
	if (box)
		g_clear_pointer(&box->image, image_unref);
	return box;
}

struct box *pool_take(struct pool *pool, const struct box_params *params, uint64_t tenant,
		      enum warm_flavour worker, struct error *error)
{
	bool fits = !params->kept_name && !params->staging_name && !params->volumes &&
		    memcmp(&params->limits, &pool->limits, sizeof(pool->limits)) == 0;
	struct box *box =
		fits ? take_ready(pool, params->image, (struct worker_choice){ tenant, worker }) : NULL;
	return box ? box : pool->backend->ops->create(pool->backend, params, error);
}
