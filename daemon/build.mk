all: $(BUILD)/bin/computed

$(BUILD)/bin/computed: $(BUILD)/obj/daemon/main.o $(ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

# The daemon carries the protocol's descriptors, for reflection.
$(BUILD)/gen/descriptors.c: $(filter-out proto/onnx.proto,$(PROTOS)) daemon/build.mk
	@mkdir -p $(@D)/derived/proto
	sed 's/^package grpc.reflection.v1;/package grpc.reflection.v1alpha;/' proto/reflection.proto \
	  > $(@D)/derived/proto/reflection_v1alpha.proto
	protoc-c -I$(@D)/derived -I. --descriptor_set_out=$(@D)/descriptors.binpb $(filter %.proto,$^) \
	  proto/reflection_v1alpha.proto
	@{ echo '#include "daemon/watch/descriptors.h"'; \
	  echo 'const char protocol_descriptors[] ='; \
	  od -An -v -to1 $(@D)/descriptors.binpb | sed 's/ /\\/g; s/.*/"&"/'; \
	  echo '; const size_t protocol_descriptors_size = sizeof protocol_descriptors - 1;'; } > $@

$(BUILD)/obj/descriptors.o: $(BUILD)/gen/descriptors.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(BUILD)/obj/daemon.a: $(BUILD)/obj/descriptors.o
