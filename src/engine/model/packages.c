#include "engine/model/packages.h"

#include <glib.h>
#include <string.h>

static const struct {
	const char *module;
	const char *package; /* NULL for a namespace that many packages share */
} packages[] = {
	{ "Bio", "biopython" },
	{ "Crypto", "pycryptodome" },
	{ "IPython", "ipython" },
	{ "MySQLdb", "mysqlclient" },
	{ "OpenGL", "PyOpenGL" },
	{ "OpenSSL", "pyOpenSSL" },
	{ "PIL", "pillow" },
	{ "attr", "attrs" },
	{ "azure", NULL },
	{ "barcode", "python-barcode" },
	{ "bs4", "beautifulsoup4" },
	{ "cairo", "pycairo" },
	{ "cv2", "opencv-python-headless" },
	{ "dateutil", "python-dateutil" },
	{ "dns", "dnspython" },
	{ "docx", "python-docx" },
	{ "dotenv", "python-dotenv" },
	{ "faiss", "faiss-cpu" },
	{ "fitz", "pymupdf" },
	{ "fpdf", "fpdf2" },
	{ "git", "GitPython" },
	{ "google", NULL },
	{ "google.protobuf", "protobuf" },
	{ "grpc", "grpcio" },
	{ "imblearn", "imbalanced-learn" },
	{ "jose", "python-jose" },
	{ "jwt", "PyJWT" },
	{ "magic", "python-magic" },
	{ "mpl_toolkits", "matplotlib" },
	{ "nacl", "PyNaCl" },
	{ "odf", "odfpy" },
	{ "pdfminer", "pdfminer.six" },
	{ "pkg_resources", "setuptools" },
	{ "pptx", "python-pptx" },
	{ "psycopg2", "psycopg2-binary" },
	{ "pylab", "matplotlib" },
	{ "pywt", "PyWavelets" },
	{ "ruamel", "ruamel.yaml" },
	{ "serial", "pyserial" },
	{ "skimage", "scikit-image" },
	{ "sklearn", "scikit-learn" },
	{ "slugify", "python-slugify" },
	{ "umap", "umap-learn" },
	{ "websocket", "websocket-client" },
	{ "yaml", "PyYAML" },
	{ "z3", "z3-solver" },
	{ "zmq", "pyzmq" },
};

char *package_of_python_module(const char *module)
{
	for (size_t i = 0; i < G_N_ELEMENTS(packages); i++)
		if (g_str_equal(module, packages[i].module))
			return g_strdup(packages[i].package);
	/* Python reports a dotted name only when the package is installed and lacks that submodule. */
	return strchr(module, '.') ? NULL : g_strdup(module);
}

char *package_of_node_module(const char *specifier)
{
	if (specifier[0] == '.' || specifier[0] == '/')
		return NULL;
	size_t length = strcspn(specifier, "/");
	if (specifier[0] == '@' && specifier[length])
		length += 1 + strcspn(specifier + length + 1, "/");
	return g_strndup(specifier, length);
}
