# tests/fuzz/fuzz_NAME.c is a target. Any compiler builds its replay, and clang its fuzzer.
.PHONY: fuzzers

FUZZ_TARGETS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SUPPORT := $(call objects,tests/fuzz/fuzz.c tests/fuzz/calls.c) $(BUILD)/obj/client.a $(ARCHIVES)
LINK_FUZZ_TARGET = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=file_read $^ $(LIBS) -o $@

$(BUILD)/replay/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/replay.o $(FUZZ_SUPPORT)
	@mkdir -p $(@D)
	$(LINK_FUZZ_TARGET)

$(BUILD)/fuzzer/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/libfuzzer.o $(FUZZ_SUPPORT)
	@mkdir -p $(@D)
	$(LINK_FUZZ_TARGET) -fsanitize=fuzzer

fuzzers: $(FUZZ_TARGETS:%=$(BUILD)/fuzzer/%)

# The log's last line names the case that crashed.
unit-tests: $(FUZZ_TARGETS:%=$(BUILD)/replay/%.run)
$(BUILD)/replay/%.run: $(BUILD)/replay/%
	$< tests/fuzz/cases/$*/* > $<.log; status=$$?; tail -n 1 $<.log; exit $$status
