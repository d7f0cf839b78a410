# The front door to Meson, the tests and the linters. Each target installs the packages that it lacks.

PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)

VENV := build/venv
C_FILES = $(shell find src tests -name '*.[ch]')
SHELL_FILES = .ci/run $(shell grep -rlE '^.!/bin/(ba)?sh' packaging scripts runtime tests)
VERSION = $(shell sed -n "s/^  version: '\(.*\)',/\1/p" meson.build)
# The tests run Sandlot both as root and as an ordinary user, and only root can be both.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
PYTEST = -B -m pytest --quiet --numprocesses $(JOBS) --dist loadfile
# These need SDKs, a browser, containers, Kubernetes or conda-forge, or they are slow. All others are the core tests,
# but for their cases that run in containers.
EXTENDED_TESTS := backends/* cluster/* packaging/* cli/test_image_store run/test_agent run/test_failure_recovery \
	sandbox/test_images sandbox/test_snapshots doors/test_dashboard doors/test_daytona* doors/test_e2b* \
	doors/test_mcp_* doors/test_openapi doors/test_shutdown_sdks
# These are run again on the oldest and the newest Python and Node.js that the manual claims.
DRIVER_TESTS := run/test_charts run/test_javascript run/test_script_location run/test_warm \
	sandbox/test_javascript_cells sandbox/test_python_cells
INTERPRETERS_oldest := python=3.9 nodejs=18.19
INTERPRETERS_newest := python=3.15 nodejs=26
TEST_ALL_NEEDS := packages-build packages-test packages-test-all all $(VENV)/test.stamp node_modules/.stamp conda-forge

.PHONY: all conda-forge run test test-all test-programs test-unit test-fuzz test-pytest test-drivers test-debian \
	test-asan test-tsan fuzz soak test-vm bench arm64 install deb format clean lint lint-c \
	lint-python lint-javascript lint-shell

all: build/build.ninja
	@ninja -C build >&2

build/build.ninja: | packages-build
	@meson setup build >&2

packages-%:
	@scripts/packages $*

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv --system-site-packages $(VENV)

$(VENV)/test.stamp: tests/requirements.txt | packages-test $(VENV)/pyvenv.cfg
	$(VENV)/bin/pip install --quiet --requirement $<
	$(VENV)/bin/pip install --quiet --no-deps --no-compile --upgrade --target $(VENV)/daytona2 daytona==2.17.0
	@touch $@

$(VENV)/lint.stamp: scripts/lint-requirements.txt | packages-lint $(VENV)/pyvenv.cfg
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

node_modules/.stamp: package.json | packages-node
	npm install --no-audit --no-fund --ignore-scripts
	@touch $@

# Installs the packages in $(1) from conda-forge, in the target's folder.
define from_conda_forge
	@command -v micromamba >/dev/null || { echo "make $(MAKECMDGOALS) needs micromamba, to fetch $(1) into $(@D)." \
		"Put micromamba on the path, and run this again." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(abspath $(@D))" --override-channels --channel conda-forge $(1)
endef

build/kubernetes/.stamp:
	$(call from_conda_forge,kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4 etcd)
	@touch $@

build/glib/.stamp:
	$(call from_conda_forge,glib=2.80 --no-deps)
	@touch $@

build/interpreters/%/.stamp: tests/driver-requirements.txt
	$(call from_conda_forge,$(INTERPRETERS_$*) pip --relocate-prefix /usr/local)
	$(@D)/bin/python -m pip install --quiet --root-user-action ignore --only-binary :all: --requirement $<
	@touch $@

conda-forge: $(patsubst %,build/%/.stamp,kubernetes glib interpreters/oldest interpreters/newest)

run: all
	@build/sandlot $(or $(ARGS),run examples/hello.py)

# The build folder may be older than cmocka's installation.
test-programs: packages-build packages-test all
	@meson setup --reconfigure build >/dev/null
	ninja -C build hostile

test-unit: test-programs
	meson test -C build --print-errorlogs --no-suite fuzz

test-fuzz: test-programs packages-fuzz
	meson test -C build --print-errorlogs --suite fuzz

test-pytest: test-programs $(TEST_ALL_NEEDS)
	$(AS_ROOT) $(VENV)/bin/python $(PYTEST) $(ARGS)

# ARGS goes to pytest: make test ARGS="-k timeout"
test: test-unit
	$(AS_ROOT) $(PYTHON) $(PYTEST) -m "not container" $(EXTENDED_TESTS:%=--ignore-glob='tests/%.py') $(ARGS)

# With ARGS, only the tests that pytest selects: make test-all ARGS=tests/doors/test_e2b.py
test-all: $(if $(ARGS),test-pytest,test-unit test-fuzz test-pytest test-drivers)

test-drivers: test-drivers-oldest test-drivers-newest
test-drivers-%: packages-test all build/interpreters/%/.stamp
	$(AS_ROOT) scripts/with-interpreters build/interpreters/$* $(PYTHON) $(PYTEST) $(DRIVER_TESTS:%=tests/%.py) $(ARGS)

# `make run` and `make test` on a bare Debian 13.
test-debian: packages-debian
	$(AS_ROOT) scripts/test-debian trixie

test-asan: SANITIZERS = address,undefined
test-tsan: SANITIZERS = thread
test-asan test-tsan: test-%: $(TEST_ALL_NEEDS)
	test -f build/$*/build.ninja || meson setup build/$* -Db_sanitize=$(SANITIZERS) -Db_lundef=false
	ninja -C build/$* sandlot sandlot-http hostile
	$(AS_ROOT) scripts/test-sanitized build/$* $(VENV)/bin/python $(PYTEST) -m "not footprint" $(ARGS)

# Ten minutes for each target. ARGS picks targets and a time: make fuzz ARGS="guest paths --seconds 60"
fuzz: packages-build packages-fuzz build/build.ninja
	ninja -C build fuzzers
	$(PYTHON) tests/fuzz/run.py build/tests/fuzz $(ARGS)

soak: packages-test all $(VENV)/test.stamp
	$(VENV)/bin/python -B -m pytest --quiet --capture no tests/soak $(ARGS)

# The isolation and limit tests on Debian's own kernel. ARGS replaces them: make test-vm ARGS=tests/run/test_warm.py
test-vm: packages-vm deb
	$(AS_ROOT) scripts/test-vm build/vm build/sandlot_*.deb $(ARGS)

# ARGS selects rows: make bench ARGS="start batch"
bench: packages-bench all $(VENV)/test.stamp
	@$(VENV)/bin/python -B -m bench $(ARGS)

arm64: packages-build packages-arm64
	scripts/cross-build build/arm64

install: all
	meson configure build --prefix "$(PREFIX)"
	DESTDIR="$(abspath $(DESTDIR))" meson install -C build
# Under sudo, Meson and Ninja have just replaced files that the next plain `make` must write.
	@[ -z "$$SUDO_UID" ] || chown --recursive --no-dereference --reference=. build

deb: packages-deb all
	rm -rf build/deb build/*.deb
	meson configure build --prefix /usr
	meson install -C build --strip --destdir "$(CURDIR)/build/deb/debian/sandlot"
	scripts/make-deb build/deb $(VERSION) build

lint: lint-c lint-python lint-javascript lint-shell

lint-c: packages-build packages-lint
	$(PYTHON) scripts/check_layers.py
	@clang-format --dry-run --Werror $(C_FILES)
	test -f build/lint/build.ninja || meson setup build/lint --werror
	ninja -C build/lint
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy --quiet -p build/lint

lint-python: $(VENV)/lint.stamp
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

lint-javascript: node_modules/.stamp
	node_modules/.bin/eslint --max-warnings 0 .
	node_modules/.bin/prettier --check 'dashboard/*.js'
	node_modules/.bin/tsc
	node_modules/.bin/tsc --project dashboard

lint-shell: packages-lint
	shellcheck $(SHELL_FILES)

format: $(VENV)/lint.stamp node_modules/.stamp
	node_modules/.bin/prettier --write 'dashboard/*.js'
	@clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

# The tests, which run as root, leave images and earlier releases in the build folder.
clean:
	$(if $(wildcard build/test-images build/releases),$(AS_ROOT)) rm -rf build node_modules .mypy_cache .ruff_cache

# Two runs of apt-get or Meson cannot overlap. Ninja, pytest and clang-tidy are parallel by themselves.
.NOTPARALLEL:
