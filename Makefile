# Each target sets up the environment that it needs. Only pip uses the network.
# The default Python is the first of these that chiedge can be installed for.
PYTHONS := python3 python3.14 python3.13 python3.12 python3.11
PYTHON ?= $(shell for python in $(PYTHONS); do \
	$$python edge/check_system.py 2>/dev/null && echo $$python && exit; done; echo python3)
VENV ?= .venv
BUILD ?= build
BIN := $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --prefer-binary --constraint constraints.txt
# A file's tests stay together, since they share trained models. TEST_ARGS=-n0 runs one at a time.
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# make export DATA=path [CLASSES=a,b] [PRESET=accurate] [TRAIN_ARGS=--no-mirror]
# Values reach the shell through the environment, so spaces and quotes in them stay text.
export DATA CLASSES PRESET MODEL FRAMES CHIEDGE_DATA FASTESTDET

.PHONY: help export test lint profile bench bench-suite bench-voc bench-context bench-interfaces
.PHONY: bench-tracking bench-labelling soak clean
help:
	@echo 'make export [DATA=path] [CLASSES=a,b]   train, export and validate: $(BUILD)/model.chiedge'
	@echo 'make test | lint                        the tests; ruff, import rules and mypy'
	@echo 'make profile [MODEL=path] [FRAMES=path] latency and memory on this machine'
	@echo 'make bench-suite CHIEDGE_DATA=path FASTESTDET=file   every set beside FastestDet'
	@echo 'make bench | bench-voc | bench-context | bench-interfaces | bench-tracking | bench-labelling'
	@echo 'make instructions | soak                see docs/benchmarks.md for these and the above'
	@echo 'make dist-pi | test-pi [PI=user@host]   build for a Raspberry Pi; test on one'

$(BIN)/python:
	@$(PYTHON) edge/check_system.py
	$(PYTHON) -m venv $(VENV)

$(VENV)/train: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[train]'
	touch $@

$(VENV)/dev: $(VENV)/train
	$(INSTALL) --editable '.[train,dask,mqtt,dev]'
	$(INSTALL) --no-deps mmeval  # the tests' second opinion on AP; it would pull in another OpenCV
	touch $@

export: $(VENV)/train
ifeq ($(DATA),)
	@echo 'No DATA given: drawing a synthetic set of road signs. Its accuracy says nothing about photos.'
	$(BIN)/python -m chiedge_training.demo $(BUILD)/demo
endif
	$(BIN)/chiedge train "$${DATA:-$(BUILD)/demo}" -o $(BUILD)/run --classes "$$CLASSES" \
		--preset "$${PRESET:-fast}" $(TRAIN_ARGS)
	$(BIN)/chiedge export $(BUILD)/run -o $(BUILD)/model.chiedge
ifeq ($(DATA),)
	$(BIN)/chiedge detect $(BUILD)/model.chiedge $$(ls $(BUILD)/demo/test/images/* | head -n 4) \
		--save $(BUILD)/detections
	@echo 'Pictures of the detections are in $(BUILD)/detections.'
endif

test: $(VENV)/dev
	$(BIN)/python -m pytest -q $(IN_PARALLEL) $(TEST_ARGS)

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

profile: $(VENV)/train
	$(BIN)/chiedge profile "$${MODEL:-$(BUILD)/model.chiedge}" $${FRAMES:+"$$FRAMES"} $(PROFILE_ARGS)

# The peers have an environment of their own: OpenCV's HOG is only in its contrib build, and
# the trackers would bring a second OpenCV.
$(VENV)-bench/ready: pyproject.toml constraints.txt
	$(MAKE) VENV=$(@D) $(@D)/train
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt motmetrics trackers
	$(@D)/bin/python -m pip uninstall --quiet --yes opencv-python opencv-python-headless opencv-contrib-python-headless
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt dlib-bin opencv-contrib-python-headless
	touch $@

bench: $(VENV)-bench/ready
	$(VENV)-bench/bin/python -m benchmarks.side_by_side --work $(BUILD)/bench $(BENCH_ARGS)

# BENCH_ARGS='chess cards' chooses sets, and 'all --part all' adds every further table.
bench-suite: $(VENV)/train
	$(BIN)/python -m benchmarks.suite --work $(BUILD)/bench $(BENCH_ARGS)

bench-voc: $(VENV)/dev
	$(BIN)/python -m benchmarks.voc --work $(BUILD)/bench $(BENCH_ARGS)

bench-context: $(VENV)/dev
	$(BIN)/python -m benchmarks.context --work $(BUILD)/bench $(BENCH_ARGS)

bench-interfaces: $(VENV)-bench/ready
	$(VENV)-bench/bin/python -m benchmarks.interfaces --work $(BUILD)/bench $(BENCH_ARGS)

bench-tracking: $(VENV)-bench/ready
	$(VENV)-bench/bin/python -m benchmarks.tracking --work $(BUILD)/bench $(BENCH_ARGS)

bench-labelling: $(VENV)/train
	$(BIN)/python -m benchmarks.labelling --work $(BUILD)/bench $(BENCH_ARGS)

soak: $(VENV)/dev
	$(BIN)/python -m benchmarks.soak "$${MODEL:-$(BUILD)/model.chiedge}"

clean:
	rm -rf dist/pi dist/chiedge-* $(VENV) $(VENV)-bench

-include pi.mk
