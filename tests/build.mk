# The programs that test and measure. tests/unit/LAYER/test_NAME.c is built by the root Makefile.
.PHONY: unit-tests bench-programs operator-table

# NAME.run is never a file, so each test runs every time, and several run at once.
unit-tests: $(UNIT_TESTS:%=%.run)
$(BUILD)/unit/%.run: $(BUILD)/unit/%
	$<

$(BUILD)/unit/backends/test_cuda_device.run: | mock-cuda

bench-programs: $(BUILD)/bench/echo_server $(BUILD)/bench/flood $(BUILD)/bench/load $(BUILD)/bench/round_trip

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/obj/common.a $(BUILD)/lib/libcompute.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter-out %.so,$^) $(LINK_LIBCOMPUTE) $(LIBS) -o $@

$(BUILD)/manual/%: $(BUILD)/obj/tests/manual/%.o $(ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

operator-table: $(BUILD)/manual/operator_table
	$< docs/operators.md > $(BUILD)/manual/operators.md
	cp $(BUILD)/manual/operators.md docs/operators.md

include tests/fuzz/build.mk tests/gpu_check/build.mk tests/mock_cuda/build.mk
