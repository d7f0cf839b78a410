#include "gateway/sealed_url.h"

#include <gnutls/crypto.h>
#include <stdbool.h>
#include <string.h>

#include "base/layout.h"

#define METADATA ".metadata"

enum {
	AUTH_TAG_BYTES = 16
};

/* In SIV mode a nonce may repeat, which only reveals that two URLs are the same. */
static const unsigned char nonce[AUTH_TAG_BYTES];

typedef __typeof__(gnutls_aead_cipher_encrypt) cipher_function;

/* Guards @handle, which one thread at a time may use. */
static GMutex lock;
static gnutls_aead_cipher_hd_t handle;

void sealed_url_set_key(const unsigned char key[URL_KEY_BYTES])
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	if (!handle)
		gnutls_aead_cipher_init(&handle, GNUTLS_CIPHER_AES_128_SIV,
					&(gnutls_datum_t){ (unsigned char *)key, URL_KEY_BYTES });
}

/*
 * Returns the result, with a NUL after it; or NULL. *@size is the input's on entry, and the result's on
 * return.
 */
static unsigned char *run_cipher(cipher_function *cipher, const void *input, size_t *size)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	if (!handle)
		return NULL;
	size_t input_size = *size;
	*size += AUTH_TAG_BYTES;
	g_autofree unsigned char *output = g_malloc0(*size + 1);
	if (cipher(handle, nonce, sizeof(nonce), NULL, 0, AUTH_TAG_BYTES, input, input_size, output, size) <
	    0)
		return NULL;
	return g_steal_pointer(&output);
}

char *sealed_url_make(struct sealed_url_source source, GUri *url)
{
	g_autofree char *text = url_text(url);
	g_autofree char *plain = g_strdup_printf("%c%c%s", '0' + source.tool, '0' + source.had_login, text);
	size_t size = strlen(plain);
	g_autofree unsigned char *sealed = run_cipher(gnutls_aead_cipher_encrypt, plain, &size);
	if (!sealed)
		return NULL;
	g_autofree char *token = g_strdelimit(g_base64_encode(sealed, size), "/", '_');
	g_autofree char *name = g_path_get_basename(g_uri_get_path(url));
	const char *fragment = g_uri_get_fragment(url);
	return g_strconcat(SANDBOX_PROXY_URL SEALED_URL_PREFIX,
			   g_strdelimit(g_strdelimit(token, "+", '-'), "=", '~'), "/", name,
			   fragment ? "#" : NULL, fragment, NULL);
}

GUri *sealed_url_open(const char *path, struct sealed_url_source *source)
{
	g_autofree char *token = g_strndup(path, strcspn(path, "/"));
	g_strdelimit(g_strdelimit(g_strdelimit(token, "_", '/'), "-", '+'), "~", '=');
	size_t size = 0;
	g_autofree unsigned char *sealed = g_base64_decode(token, &size);
	g_autofree char *plain =
		size > AUTH_TAG_BYTES ? (char *)run_cipher(gnutls_aead_cipher_decrypt, sealed, &size) : NULL;
	g_autoptr(GUri) url = plain ? url_resolve(NULL, plain + 2) : NULL;
	if (!url)
		return NULL;
	*source = (struct sealed_url_source){ (enum package_tool)(plain[0] - '0'), plain[1] == '1' };

	/* pip finds a file's metadata by appending to its URL (PEP 658). */
	if (!g_str_has_suffix(path, METADATA) || g_str_has_suffix(g_uri_get_path(url), METADATA))
		return g_steal_pointer(&url);
	g_autofree char *metadata_path = g_strconcat(g_uri_get_path(url), METADATA, NULL);
	return g_uri_build(g_uri_get_flags(url), g_uri_get_scheme(url), NULL, g_uri_get_host(url),
			   g_uri_get_port(url), metadata_path, g_uri_get_query(url), NULL);
}
