all: $(BUILD)/bin/computed

$(BUILD)/bin/computed: $(BUILD)/obj/daemon/main.o $(ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
