# `make` only builds. Every source file in a layer's folder belongs to that layer's archive.
BUILD ?= build
CFLAGS ?= -O2 -g
PACKAGES := libuv grpc libprotobuf-c yaml-0.1 libcrypto hwloc jansson libmicrohttpd gnutls libsystemd libzip zlib

ALL_CFLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden -pthread -I. -I$(BUILD)/gen \
	$(PACKAGE_CFLAGS) $(CFLAGS)
PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)
LIBS := -Wl,--as-needed -luv -lgrpc -lgpr -lprotobuf-c -lyaml -lcrypto -lhwloc -ljansson -lmicrohttpd -lgnutls -lsystemd -lzip -lz -ldl -lm -pthread

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

PROTOS := $(wildcard proto/*.proto)
PROTO_HEADERS := $(PROTOS:%.proto=$(BUILD)/gen/%.pb-c.h)
LAYERS := daemon scheduler config backends compiler proto common
ARCHIVES := $(LAYERS:%=$(BUILD)/obj/%.a)

.PHONY: all clean
.SECONDARY:
.SECONDEXPANSION:
all:

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto
	@mkdir -p $(BUILD)/gen
	protoc-c --c_out=$(BUILD)/gen $<

$(BUILD)/obj/proto/%.o: $(BUILD)/gen/proto/%.pb-c.c | $(PROTO_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(BUILD)/obj/%.o: %.c | $(PROTO_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/proto.a: $(PROTOS:%.proto=$(BUILD)/obj/%.o) $(call objects,$(call sources,proto))
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/obj/%.a: $$(call objects,$$(filter-out %/main.c,$$(call sources,$$*)))
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

# tests/unit/LAYER/test_NAME.c is a program; the other files beside it are its support code.
UNIT_SOURCES := $(call sources,tests/unit)
UNIT_MAINS := $(foreach file,$(UNIT_SOURCES),$(if $(filter test_%,$(notdir $(file))),$(file)))
UNIT_TESTS := $(UNIT_MAINS:tests/unit/%.c=$(BUILD)/unit/%)

$(BUILD)/obj/unit_support.a: $(call objects,$(filter-out $(UNIT_MAINS),$(UNIT_SOURCES)))
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/unit_support.a $(ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lcmocka $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

include $(wildcard */build.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
