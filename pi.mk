# The Raspberry Pi targets. docs/pi.md describes them.
PI_WORK := $(BUILD)/pi
export PI SSH

.PHONY: dist-pi test-pi instructions

$(BUILD)/model.chiedge:
	$(MAKE) export

dist-pi: $(VENV)/train $(if $(MODEL),,$(BUILD)/model.chiedge)
	$(BIN)/python -m pi.dist "$${MODEL:-$(BUILD)/model.chiedge}" dist/pi

# Unless MODEL and FRAMES say otherwise, the boards are tested with pennfudan where CHIEDGE_DATA
# holds it, and with the synthetic set elsewhere.
ifdef CHIEDGE_DATA
PI_SET := $$CHIEDGE_DATA/pennfudan
PI_PHOTOS := $(PI_SET)/test
else
PI_SET := $(PI_WORK)/demo
PI_PHOTOS := $(PI_SET)/test/images
endif
PI_INPUTS := "$${MODEL:-$(PI_WORK)/model.chiedge}" "$${FRAMES:-$(PI_PHOTOS)}" $(PI_WORK)

.PHONY: pi-inputs
pi-inputs: $(VENV)/dev
ifndef CHIEDGE_DATA
	$(BIN)/python -m chiedge_training.demo $(PI_SET)
endif
ifeq ($(MODEL),)
	$(BIN)/chiedge train "$(PI_SET)" -o $(PI_WORK)/run
	$(BIN)/chiedge export $(PI_WORK)/run -o $(PI_WORK)/model.chiedge
endif

test-pi: pi-inputs
	$(BIN)/python -m pi.test $(PI_INPUTS) --host="$$PI"

# make instructions FASTESTDET=path/to/FastestDet.onnx
# With CHIEDGE_DATA, and neither MODEL nor FRAMES, it counts each upright set of the suite.
ifneq ($(and $(CHIEDGE_DATA),$(if $(MODEL)$(FRAMES),,suite)),)
instructions: $(VENV)/dev
	$(BIN)/python -m benchmarks.instructions suite $(PI_WORK) --work $(BUILD)/bench $(BENCH_ARGS)
else
instructions: pi-inputs
	$(BIN)/python -m benchmarks.instructions model $(PI_INPUTS) $(BENCH_ARGS)
endif
