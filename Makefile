# Short ways into the CMake build. On Debian and Ubuntu, packages that are missing are installed first.
BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local

PACKAGES = g++:c++ cmake:cmake ninja-build:ninja libcli11-dev libfmt-dev nlohmann-json3-dev libhwy-dev \
           libutfcpp-dev libyaml-dev zlib1g-dev libgtest-dev libgmock-dev

.PHONY: all configure demo test bundle install clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) -j $(JOBS)

configure:
	@scripts/install-packages $(PACKAGES)
ifneq ($(wildcard /dev/kfd)$(filter test,$(MAKECMDGOALS)),)
	@scripts/install-packages clang-22 lld-22 || echo "Going on without the compiler for AMD GPUs."
endif
	cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) $(CMAKE_FLAGS)

# Tunes a model's log, on the GPU if there is one. A CPU's baseline is our own pick, so the libraries that are
# installed are then timed beside it.
demo: configure
	cmake --build $(BUILD) -j $(JOBS) --target gemmsmith-cli
	rm -rf $(BUILD)/demo
	$(BUILD)/bin/gemmsmith shapes examples/demo.log
	$(BUILD)/bin/gemmsmith tune examples/demo.log -o $(BUILD)/demo --budget 45
	$(BUILD)/bin/gemmsmith bench examples/demo.log --brief --budget 30
	@echo "The tuner's report is $(BUILD)/demo/report.html"

test: all
	cd $(BUILD) && ctest --verbose

# Lets $(BUILD)/bin and $(BUILD)/lib run on a machine that has only the C and C++ runtimes.
bundle: all
	ldd $(BUILD)/bin/gemmsmith | awk '/lib(fmt|gomp|hwy)/ { print $$3 }' | xargs -r cp -Ln -t $(BUILD)/lib

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

clean:
	rm -rf $(BUILD)
