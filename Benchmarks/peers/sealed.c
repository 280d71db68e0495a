/*
 * The sealed floor: the least that an encrypted call between two processes costs over a socket pair.
 *
 * A frame is a native 32-bit payload length, the payload under AES-256-GCM, and the tag, which covers the length too.
 * Each direction has its own key, and counts its frames for the nonce. So a round trip seals twice and opens twice.
 * Each key is expanded once, nothing is allocated, and no payload is copied except by the cipher and the kernel.
 */
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "roles.h"
#include "sockets.h"
#include "support.h"

enum { HEADER = 4, TAG = 16, NONCE = 12, KEY = 32 };
enum { OVERHEAD = HEADER + TAG };

/* Checks a libcrypto call, which gives 1 on success. */
#define CRYPTO(call) do { if ((call) != 1) die(#call, EBADMSG); } while (0)

/* The keys are fixed, since they guard nothing and their value does not change the cost. */
static const unsigned char REQUEST_KEY[KEY] = {1}, REPLY_KEY[KEY] = {2};

struct direction {
    EVP_CIPHER_CTX *context;
    uint64_t frames;
};

/* One end of the pair. The bytes of `input` from `opened` to `received` are not yet opened. */
struct end {
    int fd;
    struct direction sending, receiving;
    size_t opened, received;
    unsigned char input[OVERHEAD + LARGE], output[OVERHEAD + LARGE];
};

static struct direction new_direction(const unsigned char *key, bool encrypts) {
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    if (!context) die("EVP_CIPHER_CTX_new", ENOMEM);
    CRYPTO(EVP_CipherInit_ex2(context, EVP_aes_256_gcm(), key, NULL, encrypts, NULL));
    return (struct direction){.context = context};
}

static struct end *new_end(int fd, const unsigned char *sending_key, const unsigned char *receiving_key) {
    struct end *end = calloc(1, sizeof *end);
    if (!end) die("calloc", ENOMEM);
    end->fd = widen(fd);
    end->sending = new_direction(sending_key, true);
    end->receiving = new_direction(receiving_key, false);
    return end;
}

static void close_end(void *connection) {
    struct end *end = connection;
    close(end->fd);
    EVP_CIPHER_CTX_free(end->sending.context);
    EVP_CIPHER_CTX_free(end->receiving.context);
    free(end);
}

/* Takes the next nonce, authenticates the frame's header, and runs the cipher from `source` into the frame. */
static void run_cipher(struct direction *direction, unsigned char *frame, const void *source, uint32_t size) {
    unsigned char nonce[NONCE] = {0};
    int written;
    memcpy(nonce, &direction->frames, sizeof direction->frames);
    direction->frames++;
    /* With no cipher, no key and a direction of -1, the context keeps those that it has. */
    CRYPTO(EVP_CipherInit_ex2(direction->context, NULL, NULL, nonce, -1, NULL));
    CRYPTO(EVP_CipherUpdate(direction->context, NULL, &written, frame, HEADER));
    CRYPTO(EVP_CipherUpdate(direction->context, frame + HEADER, &written, source, size));
}

/* Makes a frame and returns its length. The plaintext may already lie where the frame's payload goes. */
static size_t seal(struct end *end, unsigned char *frame, const void *plaintext, uint32_t size) {
    unsigned char *tag = frame + HEADER + size;
    OSSL_PARAM parameters[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, TAG), OSSL_PARAM_END};
    int written;
    memcpy(frame, &size, HEADER);
    run_cipher(&end->sending, frame, plaintext, size);
    CRYPTO(EVP_CipherFinal_ex(end->sending.context, tag, &written));
    CRYPTO(EVP_CIPHER_CTX_get_params(end->sending.context, parameters));
    return OVERHEAD + size;
}

/* Opens the next frame in place and returns it, or returns null if not all of it has arrived. */
static unsigned char *open_next(struct end *end, uint32_t *size) {
    unsigned char *frame = end->input + end->opened;
    size_t waiting = end->received - end->opened;
    if (waiting < HEADER) return NULL;
    memcpy(size, frame, HEADER);
    if (*size == 0 || *size > LARGE) die("frame", EBADMSG);
    if (waiting < OVERHEAD + *size) return NULL;

    unsigned char *tag = frame + HEADER + *size;
    OSSL_PARAM parameters[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, TAG), OSSL_PARAM_END};
    int written;
    run_cipher(&end->receiving, frame, frame + HEADER, *size);
    CRYPTO(EVP_CIPHER_CTX_set_params(end->receiving.context, parameters));
    CRYPTO(EVP_CipherFinal_ex(end->receiving.context, tag, &written));
    end->opened += OVERHEAD + *size;
    return frame;
}

/* Drops the opened frames and waits for more bytes. Returns false once the peer has closed. */
static bool receive(struct end *end) {
    if (end->opened > 0) {
        end->received -= end->opened;
        memmove(end->input, end->input + end->opened, end->received);
        end->opened = 0;
    }
    size_t got = SYS(recv(end->fd, end->input + end->received, sizeof end->input - end->received, 0));
    end->received += got;
    return got > 0;
}

/* The first payload byte chooses between one write for each reply (0) and one for all that arrived together (1). */
void run_echo_sealed(int fd) {
    struct end *end = new_end(fd, REPLY_KEY, REQUEST_KEY);
    ready();
    while (receive(end)) {
        size_t sent = 0;
        uint32_t size;
        for (unsigned char *frame; (frame = open_next(end, &size));) {
            bool batched = frame[HEADER];
            seal(end, frame, frame + HEADER, size);
            if (!batched) {
                write_all(fd, end->input + sent, end->opened - sent);
                sent = end->opened;
            }
        }
        write_all(fd, end->input + sent, end->opened - sent);
    }
    close_end(end);
}

static void *sealed_open(const char *fd) { return new_end(atoi(fd), REQUEST_KEY, REPLY_KEY); }

/* Waits for at least one reply of that size, and returns how many it opened. */
static long await_replies(struct end *end, size_t expected) {
    long count = 0;
    while (count == 0) {
        if (!receive(end)) die("recv", ECONNRESET);
        for (uint32_t size; open_next(end, &size); count++) {
            if (size != expected) die("reply", EBADMSG);
        }
    }
    return count;
}

static void sealed_call(void *connection, size_t size) {
    struct end *end = connection;
    payload[0] = false;
    write_all(end->fd, end->output, seal(end, end->output, payload, size));
    await_replies(end, size);
}

static long sealed_pipeline(void *connection, double until, bool batched) {
    struct end *end = connection;
    long sent = 0, done = 0;
    payload[0] = batched;
    for (;;) {
        long room = now_us() < until ? WINDOW - (sent - done) : 0;
        size_t unsent = 0;
        for (long i = 0; i < room; i++) {
            unsent += seal(end, end->output + unsent, payload, SMALL);
            if (!batched || i == room - 1) {
                write_all(end->fd, end->output, unsent);
                unsent = 0;
            }
        }
        sent += room;
        if (done == sent) return done;
        done += await_replies(end, SMALL);
    }
}

const struct transport SEALED = {
    .open = sealed_open,
    .close = close_end,
    .call = sealed_call,
    .pipeline = sealed_pipeline,
    .can_batch = true,
};
