# Builds the baselines' programs into the folder OUT. baselines.py runs this.
CFLAGS := -O2 -Wall -Wextra -D_GNU_SOURCE
CXXFLAGS := -O2 -Wall -Wextra -std=c++17 -DNDEBUG
COMMON := $(OUT)/measure.o $(OUT)/support.o
HEADERS := $(wildcard *.h)

.PHONY: all
all: $(OUT)/peerbench $(OUT)/peerbench-grpc

$(OUT)/peerbench: $(COMMON) $(addprefix $(OUT)/,peerbench.o sockets.o raw.o sealed.o dbus.o signals.o)
	$(CC) -o $@ $^ -lsystemd -lcrypto

# gRPC has a program of its own, so that the other cases do not load its libraries.
$(OUT)/peerbench-grpc: $(COMMON) $(OUT)/grpc.o
	$(CXX) -o $@ $^ $$(pkg-config --libs grpc++)

$(OUT)/%.o: %.c $(HEADERS) Makefile
	$(CC) $(CFLAGS) -c -o $@ $<

$(OUT)/%.o: %.cc measure.h support.h Makefile
	$(CXX) $(CXXFLAGS) -c -o $@ $<
