/* From an import to the package that provides it. Each returns NULL if none would; the caller frees it. */
#pragma once

char *package_of_python_module(const char *module);
char *package_of_node_module(const char *specifier);
