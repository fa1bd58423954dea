# Stand-ins for NVIDIA's libraries, which a test chooses with LD_LIBRARY_PATH.
.PHONY: mock-cuda
MOCK_CUDA := $(BUILD)/mock_cuda
LINK_MOCK = $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F),-z,nodelete $^ -o $@

mock-cuda: $(addprefix $(MOCK_CUDA)/,libcuda.so.1 libnvrtc.so.12 libcublasLt.so.12 libcublas.so.12 libcudnn.so.9 hide.so)

$(MOCK_CUDA)/%.so.12: $(MOCK_CUDA)/%.so.13
	ln -sf $(<F) $@

$(MOCK_CUDA)/libcuda.so.1: $(call objects,$(call sources,tests/mock_cuda/driver))
	@mkdir -p $(@D)
	$(LINK_MOCK) -ldl

$(MOCK_CUDA)/libnvrtc.so.13: $(call objects,$(call sources,tests/mock_cuda/nvrtc))
	@rm -rf $(@D)/cache && mkdir -p $(@D)/cache
	$(LINK_MOCK)

$(MOCK_CUDA)/libcublasLt.so.13: $(call objects,$(call sources,tests/mock_cuda/blas)) $(MOCK_CUDA)/libcuda.so.1
	$(LINK_MOCK)

$(MOCK_CUDA)/libcublas.so.13: $(call objects,tests/mock_cuda/peers/cublas.c tests/mock_cuda/blas/product.c) $(MOCK_CUDA)/libcuda.so.1
	$(LINK_MOCK)

$(MOCK_CUDA)/libcudnn.so.9: $(call objects,tests/mock_cuda/peers/cudnn.c) $(MOCK_CUDA)/libcuda.so.1
	$(LINK_MOCK) -lm

$(MOCK_CUDA)/hide.so: $(BUILD)/obj/tests/mock_cuda/hide.o
	@mkdir -p $(@D)
	$(LINK_MOCK)

# The sanitizers cannot follow its changes of stack.
$(BUILD)/obj/tests/mock_cuda/driver/grid.o: ALL_CFLAGS += -fno-sanitize=all

# It embeds these, which the compiler's list of dependencies leaves out.
$(BUILD)/obj/tests/mock_cuda/nvrtc/translate.o: tests/mock_cuda/kernel.h tests/mock_cuda/nvrtc/shim.h
