#include "engine/supply/pool.h"

#include <string.h>

#include "backend/process.h"

enum {
	SHELF_COUNT = 4,
	IMAGE_SHELF_LIFE_US = 300000000,
	/* Building a box would slow the short run that has just taken one. */
	REFILL_DELAY_US = 10000
};

/* The warm Python that a caller would use, or that waits in a box. */
struct wish {
	uint64_t tenant;
	enum warm_flavour worker;
};

struct stock {
	struct box *box;
	struct wish granted;
};

/* The boxes of one image. The first shelf is the host image's; the rest are those last asked for. */
struct shelf {
	struct image *image;
	GQueue ready; /* of struct stock */
	struct wish latest;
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
	struct shelf shelves[SHELF_COUNT];
	bool closing;
};

static void stock_free(void *value)
{
	struct stock *stock = value;
	box_ops(stock->box)->destroy(stock->box);
	g_free(stock);
}

static void shelf_clear(struct shelf *shelf)
{
	g_queue_clear_full(&shelf->ready, stock_free);
	image_unref(shelf->image);
	*shelf = (struct shelf){ 0 };
}

/* The emptiest one with room, or NULL. */
static struct shelf *choose_shelf_to_fill(struct pool *pool)
{
	struct shelf *chosen = NULL;
	for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + SHELF_COUNT; shelf++) {
		if (shelf->image && g_get_monotonic_time() - shelf->used_us > IMAGE_SHELF_LIFE_US)
			shelf_clear(shelf);
		if ((shelf->image || shelf == pool->shelves) && !shelf->failing &&
		    shelf->ready.length < (chosen ? chosen->ready.length : pool->size))
			chosen = shelf;
	}
	return chosen;
}

/* Called with the lock, which it lets go of meanwhile. */
static void add_box(struct pool *pool, struct shelf *shelf)
{
	const struct backend_ops *ops = pool->backend->ops;
	cleanup_image struct image *image = image_ref(shelf->image);
	struct wish wish = shelf->latest;
	g_mutex_unlock(&pool->lock);

	struct error error;
	struct box_params order = { .limits = pool->limits, .image = image };
	struct box *box = ops->create(pool->backend, &order, &error);
	if (box)
		box->image = image_ref(image);
	if (box && wish.worker != WARM_NONE)
		ops->prepare_worker(box, wish.tenant, wish.worker);

	g_mutex_lock(&pool->lock);
	if (!box)
		shelf->failing = shelf->image == image;
	else if (shelf->image == image)
		g_queue_push_tail(&shelf->ready,
				  g_memdup2(&(struct stock){ box, wish }, sizeof(struct stock)));
	else
		ops->destroy(box);
}

/* A shelf that lacks only one box can wait. */
static int64_t refill_time_us(const struct pool *pool, const struct shelf *shelf)
{
	if (!shelf)
		return g_get_monotonic_time() + IMAGE_SHELF_LIFE_US / 4;
	return pool->size > 1 && shelf->ready.length == pool->size - 1 ? shelf->used_us + REFILL_DELAY_US : 0;
}

static void *fill(void *user)
{
	struct pool *pool = user;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pool->lock);
	while (!pool->closing) {
		struct shelf *shelf = choose_shelf_to_fill(pool);
		int64_t due_us = refill_time_us(pool, shelf);
		if (shelf && due_us <= g_get_monotonic_time())
			add_box(pool, shelf);
		else
			g_cond_wait_until(&pool->changed, &pool->lock, due_us);
	}
	return NULL;
}

struct pool *pool_new(struct backend *backend, const struct limits *limits, unsigned size)
{
	struct pool *pool = g_new(struct pool, 1);
	*pool = (struct pool){
		.backend = backend, .limits = *limits, .size = size, .shelves[0].latest.worker = WARM_NONE
	};
	g_mutex_init(&pool->lock);
	g_cond_init(&pool->changed);
	/* If it has no thread, it stays empty, and each caller builds a box. */
	if (size > 0)
		pool->filler = g_thread_try_new("pool", fill, pool, NULL);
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
	for (int i = 0; i < SHELF_COUNT; i++)
		shelf_clear(&pool->shelves[i]);
	g_cond_clear(&pool->changed);
	g_mutex_clear(&pool->lock);
	g_free(pool);
}

/* A ready box does not keep its image from being removed. One that is added again is another edition. */
static struct shelf *find_shelf(struct pool *pool, const struct image *image)
{
	if (!image)
		return pool->shelves;
	struct shelf *oldest = pool->shelves + 1;
	for (struct shelf *shelf = oldest; shelf < pool->shelves + SHELF_COUNT; shelf++) {
		if (shelf->image && shelf->image->key.edition == image->key.edition)
			return shelf;
		if (shelf->used_us < oldest->used_us)
			oldest = shelf;
	}
	shelf_clear(oldest);
	oldest->image = image_copy_unheld(image);
	return oldest;
}

static int compare_with_wish(const void *stock, const void *wish)
{
	const struct wish *granted = &((const struct stock *)stock)->granted, *wanted = wish;
	return granted->worker != wanted->worker || granted->tenant != wanted->tenant;
}

/* The oldest that was made for the same wish, or else the oldest. So the stock follows the mix of callers. */
static struct box *pop_best(struct shelf *shelf)
{
	GList *link =
		g_queue_find_custom(&shelf->ready, &shelf->latest, compare_with_wish) ?: shelf->ready.head;
	if (!link)
		return NULL;
	g_autofree struct stock *stock = link->data;
	g_queue_delete_link(&shelf->ready, link);
	return stock->box;
}

static struct box *take_ready(struct pool *pool, const struct image *image, struct wish wish)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pool->lock);
	struct shelf *shelf = find_shelf(pool, image);
	shelf->latest = wish;
	shelf->failing = false;
	shelf->used_us = g_get_monotonic_time();
	g_cond_signal(&pool->changed);

	struct box *box;
	while ((box = pop_best(shelf)) && box_is_dead(box))
		box_ops(box)->destroy(box);
	if (box)
		g_clear_pointer(&box->image, image_unref);
	return box;
}

struct box *pool_take(struct pool *pool, const struct box_params *order, uint64_t tenant,
		      enum warm_flavour worker, struct error *error)
{
	bool fits = !order->kept_name && !order->staging_name && !order->volumes &&
		    memcmp(&order->limits, &pool->limits, sizeof(pool->limits)) == 0;
	struct box *box = fits ? take_ready(pool, order->image, (struct wish){ tenant, worker }) : NULL;
	return box ? box : pool->backend->ops->create(pool->backend, order, error);
}
