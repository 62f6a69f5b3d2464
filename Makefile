# The short way in. CMake does the building, and each target first installs what it lacks.
#
#   make              build/ingot
#   make demo         tune a small model, and show its answers before and after
#   make test         the unit tests
#   make install      into PREFIX (/usr/local), under DESTDIR if that is set; make uninstall undoes it
#   make package      a .deb and a tarball, in the build folder
#   make test-peers   the comparisons with PyTorch, transformers, llama.cpp and others (installs 6 GB)
#   make gpu-checks   every check that needs a GPU (installs the same)
#   make fuzz         a libFuzzer program for each parser, in build-fuzz/tests
#   make lint         formatting, clang-tidy, ruff, mypy and the order of folders
#   make format       rewrite the sources in the project's style
#   make clean        remove the build folder
#
# CROSS=aarch64 builds, tests or packages for that processor, in build-aarch64.

CROSS ?=
BUILD ?= build$(CROSS:%=-%)
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
TARGETS ?= all
TESTS ?= *

PACKAGING = OFF
NEEDS = CROSS=$(CROSS) scripts/install.sh
CONFIGURE = cmake -S . -B $(BUILD) -DINGOT_PACKAGE=$(PACKAGING) $(TOOLCHAIN) $(CMAKE_FLAGS)
COMPILE = MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS)
# After sudo, the checkout's owner builds, so that the build folder stays theirs.
AS_OWNER = $(if $(filter 0:$(SUDO_USER),$(shell id -u):$(shell stat -c %U .)),runuser -u $(SUDO_USER) --)

ifneq ($(CROSS),)
TOOLCHAIN = --no-warn-unused-cli -DCMAKE_TOOLCHAIN_FILE=cmake/$(CROSS).cmake
# Under qemu, ingot compiles its kernels with the cross compiler.
RUN = CC='$(CROSS)-linux-gnu-gcc -mcpu=generic'
endif

.PHONY: all demo install uninstall package test test-peers gpu-checks fuzz lint format clean
.PHONY: configure-tests build-tests
.NOTPARALLEL:

all:
	@$(NEEDS) build
	@$(CONFIGURE) -DINGOT_TESTS=OFF
	@$(COMPILE)

demo: all
	@INGOT_BUILD=$(BUILD) $(RUN) scripts/demo.sh

install:
	@$(AS_OWNER) $(MAKE) --no-print-directory all
	@DESTDIR='$(DESTDIR)' packaging/place.sh install '$(PREFIX)' $(BUILD)

uninstall:
	@DESTDIR='$(DESTDIR)' packaging/place.sh uninstall '$(PREFIX)'

package: PACKAGING = ON
package:
	@$(NEEDS) build package
	@$(CONFIGURE) -DINGOT_TESTS=OFF
	@$(COMPILE)
	@packaging/package.sh $(BUILD)

configure-tests:
	@$(NEEDS) build test
	@$(CONFIGURE) -DINGOT_TESTS=ON

build-tests: configure-tests
	@$(COMPILE) --target $(TARGETS)

test: build-tests
	$(strip $(RUN) $(BUILD))/tests/unit_tests --jobs $(JOBS) --filter '$(TESTS)'

test-peers: build-tests
	@INGOT_BUILD=$(BUILD) JOBS=$(JOBS) scripts/test-peers.sh

gpu-checks: build-tests
	@$(NEEDS) peers
	@venv=$$(scripts/venv.sh tests/requirements.txt) && \
	    INGOT_BUILD=$(BUILD) PYTHON="$$venv/bin/python" scripts/gpu-checks.sh

fuzz: override BUILD := $(BUILD)-fuzz
fuzz:
	@$(NEEDS) build fuzz
	@$(CONFIGURE) -DINGOT_FUZZ=ON -DCMAKE_C_COMPILER=clang
	@$(COMPILE) --target fuzzers

lint: configure-tests
	@scripts/lint.sh $(BUILD)

format:
	@scripts/format.sh

clean:
	rm -rf $(BUILD)
