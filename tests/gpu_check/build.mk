# A folder that runs wherever it is unpacked, on a system whose glibc is as new as this one's.
.PHONY: gpu-check-programs gpu-bundle
BUNDLE := $(BUILD)/gpu-check
BUNDLE_PROGRAMS := $(addprefix $(BUNDLE)/bin/,computed computectl compare test_conformance)

gpu-check-programs: $(BUNDLE)/gpu-check
gpu-bundle: $(BUNDLE).tar.gz

$(BUNDLE)/bin/computed: $(BUILD)/obj/daemon/main.o $(ARCHIVES)
$(BUNDLE)/bin/computectl: $(COMPUTECTL_OBJECTS) $(LIBCOMPUTE_OBJECTS) $(ARCHIVES)
$(BUNDLE)/bin/compare: $(call objects,$(filter-out %/declarations.c,$(call sources,tests/gpu_check))) \
	$(LIBCOMPUTE_OBJECTS) $(ARCHIVES)
$(BUNDLE)/bin/test_conformance: $(BUILD)/obj/tests/unit/backends/test_conformance.o $(BUILD)/obj/unit_support.a $(ARCHIVES)

$(BUNDLE_PROGRAMS):
	@mkdir -p $(@D)
	$(call link_relocatable,../lib) $^ $(LIBS) -lcmocka -o $@

# A daemon that finds the cuBLASLt in lib/empty has to generate its own products.
$(BUNDLE)/gpu-check: tests/gpu_check/gpu-check $(BUNDLE_PROGRAMS)
	@rm -rf $(@D)/lib && mkdir -p $(@D)/lib/empty
	cp $$($(call libraries_of,$(BUNDLE_PROGRAMS))) $(@D)/lib
	for major in 12 13; do $(CC) -shared -x c /dev/null -o $(@D)/lib/empty/libcublasLt.so.$$major; done
	cp $< $@

$(BUNDLE).tar.gz: $(BUNDLE)/gpu-check
	tar -C $(BUILD) --owner=0 --group=0 -czf $@ gpu-check
