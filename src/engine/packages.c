#include "engine/packages.h"

#include <glib.h>

static const struct {
	const char *module;
	const char *package;
} packages[] = {
	{ "Bio", "biopython" },
	{ "Crypto", "pycryptodome" },
	{ "IPython", "ipython" },
	{ "MySQLdb", "mysqlclient" },
	{ "OpenGL", "PyOpenGL" },
	{ "OpenSSL", "pyOpenSSL" },
	{ "PIL", "pillow" },
	{ "attr", "attrs" },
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

const char *package_of_python_module(const char *module)
{
	for (size_t i = 0; i < G_N_ELEMENTS(packages); i++)
		if (g_str_equal(module, packages[i].module))
			return packages[i].package;
	return NULL;
}
