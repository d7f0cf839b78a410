#pragma once

/* The package that provides a Python module, where their names differ; else NULL. */
const char *package_of_python_module(const char *module);
