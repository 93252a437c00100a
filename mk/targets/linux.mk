# The rules of every Linux target. CROSS_PREFIX is the prefix of its GNU tools.

CROSS_CC ?= $(CROSS_PREFIX)gcc
CROSS_CXX ?= $(CROSS_PREFIX)g++
CROSS_LIBRARIES := $(CROSS_LIB_DIR)/libbobbin.so.0 $(CROSS_LIB_DIR)/libbobbin.a

$(CROSS_LIB_DIR)/libbobbin.so.0: $(CROSS_COMPILED)
	install $(CROSS_OUTPUT)/libbobbin.so $@
	ln -sf libbobbin.so.0 $(@D)/libbobbin.so

$(CROSS_LIB_DIR)/libbobbin.a: $(CROSS_COMPILED) packaging/localize-symbols.sh
	LD=$(CROSS_PREFIX)ld OBJCOPY=$(CROSS_PREFIX)objcopy \
		packaging/localize-symbols.sh $(CROSS_OUTPUT)/libbobbin.a $@

ifdef CROSS_GLIBC_VERSION
check-dist:
	packaging/check-glibc.sh $(CROSS_GLIBC_VERSION) $(CROSS_LIB_DIR)/libbobbin.so.0
endif

CROSS_OS := linux
CROSS_TEST_FLAGS += -O0
CROSS_LINK += -L$(CROSS_LIB_DIR) -lbobbin -Wl,-rpath,$(abspath $(CROSS_LIB_DIR)) -pthread -lm

include mk/targets/suites.mk
