# libcompute, its header, computectl, and the Python client's copy of the protocol.
SONAME := libcompute.so.1
LIBCOMPUTE_OBJECTS := $(call objects,$(call sources,client/lib))
COMPUTECTL_OBJECTS := $(call objects,$(call sources,client/computectl))
LINK_LIBCOMPUTE := -L$(BUILD)/lib -lcompute -Wl,-rpath,'$$ORIGIN/../lib'

all: $(BUILD)/bin/computectl $(BUILD)/include/compute.h

$(BUILD)/lib/$(SONAME): $(LIBCOMPUTE_OBJECTS) $(BUILD)/obj/proto.a $(BUILD)/obj/common.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) $^ $(LIBS) -o $@

$(BUILD)/lib/libcompute.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/include/compute.h: client/compute.h
	install -D -m 644 $< $@

$(BUILD)/bin/computectl: $(COMPUTECTL_OBJECTS) $(BUILD)/obj/proto.a $(BUILD)/obj/common.a $(BUILD)/lib/libcompute.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter-out %.so,$^) $(LINK_LIBCOMPUTE) $(LIBS) -o $@

# It is committed, so that pip needs no protoc.
.PHONY: python-protocol
python-protocol:
	protoc-c --include_imports --descriptor_set_out=client/python/compute_client/protocol.binpb $(sort $(PROTOS))

$(BUILD)/unit/client/%: $(BUILD)/obj/tests/unit/client/%.o $(BUILD)/obj/client.a $(BUILD)/obj/unit_support.a $(ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lcmocka $(LIBS) -o $@
