# Installing and packaging. docs/install.md describes the results.
.PHONY: install uninstall packageable deb dist stage-deb stage-dist test-manifests

VERSION := $(shell sed -n 's/.*COMPUTED_VERSION "\(.*\)"/\1/p' common/version.h)
DEB_VERSION ?= $(VERSION)
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
ZSHDIR ?= $(DATADIR)/zsh/site-functions

# ---- Manual pages and completions, from the programs' own tables ----

REFERENCE := $(BUILD)/reference
REFERENCE_FILES := $(foreach kind,1 bash zsh fish,$(REFERENCE)/computed.$(kind) $(REFERENCE)/computectl.$(kind))

$(REFERENCE)/write: $(call objects,$(call sources,deploy/reference)) $(filter-out %/main.o,$(COMPUTECTL_OBJECTS)) \
		$(BUILD)/obj/proto.a $(BUILD)/obj/common.a $(BUILD)/lib/libcompute.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter-out %.so,$^) $(LINK_LIBCOMPUTE) $(LIBS) -o $@

$(REFERENCE_FILES): $(REFERENCE)/write
	$< $(subst ., ,$(@F)) > $@.new && mv $@.new $@

all: $(REFERENCE_FILES)

# ---- make install ----

# SOURCE:DESTINATION. One list serves `install` and `uninstall`.
INSTALLED_PROGRAMS = $(foreach name,computed computectl,$(BUILD)/bin/$(name):$(BINDIR)/$(name))
INSTALLED_TEMPLATES = deploy/libcompute.pc.in:$(LIBDIR)/pkgconfig/libcompute.pc \
	deploy/systemd/computed.service.in:$(UNITDIR)/computed.service
INSTALLED_DATA = $(BUILD)/lib/$(SONAME):$(LIBDIR)/$(SONAME) client/compute.h:$(INCLUDEDIR)/compute.h \
	deploy/systemd/computed.socket:$(UNITDIR)/computed.socket \
	deploy/systemd/sysusers.conf:$(SYSUSERSDIR)/computed.conf \
	$(foreach name,computed computectl, \
		$(REFERENCE)/$(name).1:$(DATADIR)/man/man1/$(name).1 \
		$(REFERENCE)/$(name).bash:$(DATADIR)/bash-completion/completions/$(name) \
		$(REFERENCE)/$(name).zsh:$(ZSHDIR)/_$(name) \
		$(REFERENCE)/$(name).fish:$(DATADIR)/fish/vendor_completions.d/$(name).fish) \
	$(foreach file,deploy/computed.yaml deploy/haproxy.cfg $(wildcard deploy/monitoring/*),$(file):$(DATADIR)/computed/$(file:deploy/%=%)) \
	$(foreach file,LICENSE README.md config/computed.yaml $(wildcard docs/*.* docs/examples/*.*) $(PROTOS), \
		$(file):$(DATADIR)/doc/computed/$(file))

define newline


endef
source_of = $(firstword $(subst :, ,$(1)))
destination_of = '$(DESTDIR)$(lastword $(subst :, ,$(1)))'
install_each = $(foreach pair,$(2),@install -D -m $(1) $(call source_of,$(pair)) $(call destination_of,$(pair))$(newline))
destinations = $(foreach pair,$(1),$(call destination_of,$(pair)))

# Make parts its lists at spaces, and those above are parted at colons too.
FOLDER_VARIABLES := PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR UNITDIR SYSUSERSDIR ZSHDIR
check_folders = $(foreach name,$(FOLDER_VARIABLES),$(if $(word 2,x$(subst :, ,$($(name)))x), \
	$(error $(name) may hold no space or colon; DESTDIR may)))

install: all
	$(check_folders)
	$(call install_each,755,$(INSTALLED_PROGRAMS))
	$(call install_each,644,$(INSTALLED_DATA) $(INSTALLED_TEMPLATES))
	@sed -i $(foreach name,BINDIR LIBDIR INCLUDEDIR VERSION,-e 's|@$(name)@|$($(name))|') \
		$(call destinations,$(INSTALLED_TEMPLATES))
	@ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libcompute.so'
	@if [ -z '$(DESTDIR)' ]; then \
		[ "$$(id -u)" != 0 ] || ldconfig; \
		echo "Installed in $(PREFIX). To run it as a service, see $(DATADIR)/doc/computed/docs/install.md"; \
	fi

uninstall:
	$(check_folders)
	@rm -f $(call destinations,$(INSTALLED_PROGRAMS) $(INSTALLED_DATA) $(INSTALLED_TEMPLATES) $(LIBDIR)/libcompute.so)
	@find '$(DESTDIR)$(DATADIR)/computed' '$(DESTDIR)$(DATADIR)/doc/computed' -type d -empty -delete 2>/dev/null || true

# ---- Packages ----

packageable:
	@scripts/setup package
	+@$(SUBMAKE) all

deb dist: packageable
	+@$(SUBMAKE) stage-$@

DEB_STAGE := $(BUILD)/deb
DEB_ROOT := $(DEB_STAGE)/debian/computed

stage-deb: all
	rm -rf $(DEB_STAGE)
	$(MAKE) install DESTDIR=$(DEB_ROOT) PREFIX=/usr LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) \
		ZSHDIR=/usr/share/zsh/vendor-completions
	install -D -m 644 deploy/computed.yaml $(DEB_ROOT)/etc/computed/computed.yaml
	deploy/debian/pack $(DEB_STAGE) $(DEB_VERSION) $(BUILD)

# A program that is linked so finds its libraries in a folder relative to its own. The older kind of rpath also
# serves those libraries' needs. It runs on any system whose glibc is as new as this one's.
link_relocatable = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--strip-debug,--disable-new-dtags,-rpath,'$$ORIGIN/$(1)'
libraries_of = ldd $(1) | awk '$$2 == "=>" { print $$3 }' | grep -Ev '/(ld-linux[^/]*|lib(c|m|dl|rt|pthread|resolv))\.so' | sort -u

DIST_NAME := computed-$(VERSION)
DIST_ROOT := $(BUILD)/dist/$(DIST_NAME)
DIST_FILE := $(BUILD)/$(DIST_NAME)-linux-$(shell uname -m).tar.gz

# The system's C++ runtime is left out: a GPU driver may need a newer one than ours.
DIST_LIBRARIES = $$($(call libraries_of,$(BUILD)/bin/computed $(BUILD)/bin/computectl) | \
	grep -Ev '/lib(compute|stdc\+\+|gcc_s)\.so')

stage-dist: all
	rm -rf $(BUILD)/dist $(BUILD)/computed-*.tar.gz
	$(MAKE) install DESTDIR=$(DIST_ROOT) PREFIX=
	sed -i 's|dir=|&$${pcfiledir}/../..|' $(DIST_ROOT)/lib/pkgconfig/libcompute.pc
	sed -i 's|=/bin/computed|=/opt/computed/bin/computed|' $(DIST_ROOT)/lib/systemd/system/computed.service
	$(call link_relocatable,../lib/computed) $(BUILD)/obj/daemon/main.o $(ARCHIVES) $(LIBS) -o $(DIST_ROOT)/bin/computed
	$(call link_relocatable,../lib/computed) $(COMPUTECTL_OBJECTS) $(LIBCOMPUTE_OBJECTS) $(ARCHIVES) $(LIBS) \
		-o $(DIST_ROOT)/bin/computectl
	$(call link_relocatable,computed) -shared -Wl,-soname,$(SONAME) $(LIBCOMPUTE_OBJECTS) $(BUILD)/obj/proto.a \
		$(BUILD)/obj/common.a $(LIBS) -o $(DIST_ROOT)/lib/$(SONAME)
	install -D -m 644 -t $(DIST_ROOT)/lib/computed $(DIST_LIBRARIES)
	deploy/copy-licences $(DIST_ROOT)/share/doc/computed/licences $(DIST_LIBRARIES)
	tar -C $(BUILD)/dist --owner=0 --group=0 --mode=go+rX,go-w --sort=name -czf $(DIST_FILE) $(DIST_NAME)
	@echo "Made $(DIST_FILE)"

# ---- Checking the manifests ----

# KServe's SDK has its own needs, so it gets its own environment.
MANIFEST_TOOLS ?= $(BUILD)/manifest-tools

$(MANIFEST_TOOLS)/requirements-manifests.txt: requirements-manifests.txt | setup
	python3 -m venv $(MANIFEST_TOOLS)
	$(MANIFEST_TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	cp $< $@

test-manifests: $(MANIFEST_TOOLS)/requirements-manifests.txt
	$(MANIFEST_TOOLS)/bin/python -m pytest tests/deploy
