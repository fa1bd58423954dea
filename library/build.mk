# The daemon carries each op file here as an array of bytes. The folder is a prerequisite so that removing a file
# is noticed.
LIBRARY_FILES := $(sort $(wildcard library/*.op))

$(BUILD)/gen/library/files.c: $(LIBRARY_FILES) library library/build.mk
	@mkdir -p $(@D)
	@{ echo '#include "daemon/functions/built_in.h"'; \
	  echo 'const SourceFile built_in_files[] = {'; \
	  for file in $(LIBRARY_FILES); do \
	    echo "{\"$$file\","; \
	    od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; \
	    echo ", $$(wc -c < $$file)},"; \
	  done; \
	  echo '{0}};'; } > $@

$(BUILD)/obj/library/files.o: $(BUILD)/gen/library/files.c | $(PROTO_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/daemon.a: $(BUILD)/obj/library/files.o
