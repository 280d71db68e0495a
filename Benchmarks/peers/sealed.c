/*
 * The sealed floor: the least that an encrypted call between two processes costs over a socket pair.
 *
 * A frame is a native 32-bit payload length, the payload under AES-256-GCM, and the tag, which covers the length too.
 * Each direction has its own key, and counts its frames for the nonce. So a round trip seals twice and opens twice.
 * Each key is expanded once, nothing is allocated, and no payload is copied except by the cipher and the kernel.
 *
 * A large frame is written in pieces as it is sealed, and decrypted as it arrives, so that two CPUs can share the work.
 * It is still one message, and nothing is answered until its tag has been checked.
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
/* This size lets even a 64 KiB frame overlap, and costs little on one CPU. */
enum { PIECE = 32 << 10 };

/* Checks a libcrypto call, which gives 1 on success. */
#define CRYPTO(call) do { if ((call) != 1) die(#call, EBADMSG); } while (0)

/* The keys are fixed, since they guard nothing and their value does not change the cost. */
static const unsigned char REQUEST_KEY[KEY] = {1}, REPLY_KEY[KEY] = {2};

struct direction {
    EVP_CIPHER_CTX *context;
    uint64_t frames;
};

/* One end of the pair. */
struct end {
    int fd;
    struct direction sending, receiving;
    /* The bytes of `input` from `opened` to `received` are of frames that are not yet opened. */
    size_t opened, received;
    /* This many payload bytes of the first of those frames are already decrypted. */
    size_t decrypted;
    /* This many bytes of `output` are waiting to be written. */
    size_t unsent;
    unsigned char input[OVERHEAD + LARGE], output[OVERHEAD + 2 * PIECE];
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

/* Takes the next nonce, and authenticates the frame's header. */
static void begin_frame(struct direction *direction, const unsigned char *header) {
    unsigned char nonce[NONCE] = {0};
    int written;
    memcpy(nonce, &direction->frames, sizeof direction->frames);
    direction->frames++;
    /* With no cipher, no key and a direction of -1, the context keeps those that it has. */
    CRYPTO(EVP_CipherInit_ex2(direction->context, NULL, NULL, nonce, -1, NULL));
    CRYPTO(EVP_CipherUpdate(direction->context, NULL, &written, header, HEADER));
}

static void flush(struct end *end) {
    write_all(end->fd, end->output, end->unsent);
    end->unsent = 0;
}

/* Adds a frame to the output. Its last piece waits there for a flush, so that small frames can share a write. */
static void seal(struct end *end, const void *plaintext, uint32_t size) {
    EVP_CIPHER_CTX *context = end->sending.context;
    int written;
    if (end->unsent > PIECE) flush(end);
    memcpy(end->output + end->unsent, &size, HEADER);
    begin_frame(&end->sending, end->output + end->unsent);
    end->unsent += HEADER;

    for (size_t done = 0; done < size; done += PIECE) {
        if (done > 0) flush(end);
        size_t piece = size - done < PIECE ? size - done : PIECE;
        const unsigned char *source = (const unsigned char *)plaintext + done;
        CRYPTO(EVP_CipherUpdate(context, end->output + end->unsent, &written, source, piece));
        end->unsent += piece;
    }

    unsigned char *tag = end->output + end->unsent;
    OSSL_PARAM parameters[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, TAG), OSSL_PARAM_END};
    CRYPTO(EVP_CipherFinal_ex(context, tag, &written));
    CRYPTO(EVP_CIPHER_CTX_get_params(context, parameters));
    end->unsent += TAG;
}

/* Decrypts in place what has arrived of the next frame. Returns the payload once it is whole and checked, else null. */
static unsigned char *open_next(struct end *end, uint32_t *size) {
    EVP_CIPHER_CTX *context = end->receiving.context;
    unsigned char *header = end->input + end->opened;
    size_t waiting = end->received - end->opened;
    int written;
    if (waiting <= HEADER) return NULL;
    memcpy(size, header, HEADER);
    if (*size == 0 || *size > LARGE) die("frame", EBADMSG);
    if (end->decrypted == 0) begin_frame(&end->receiving, header);

    unsigned char *body = header + HEADER, *fresh = body + end->decrypted;
    size_t arrived = waiting - HEADER < *size ? waiting - HEADER : *size;
    CRYPTO(EVP_CipherUpdate(context, fresh, &written, fresh, arrived - end->decrypted));
    end->decrypted = arrived;
    if (waiting < OVERHEAD + *size) return NULL;

    unsigned char *tag = body + *size;
    OSSL_PARAM parameters[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, TAG), OSSL_PARAM_END};
    CRYPTO(EVP_CIPHER_CTX_set_params(context, parameters));
    CRYPTO(EVP_CipherFinal_ex(context, tag, &written));
    end->opened += OVERHEAD + *size;
    end->decrypted = 0;
    return body;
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
        uint32_t size;
        for (unsigned char *request; (request = open_next(end, &size));) {
            bool batched = request[0];
            seal(end, request, size);
            if (!batched) flush(end);
        }
        flush(end);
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
    seal(end, payload, size);
    flush(end);
    await_replies(end, size);
}

static long sealed_pipeline(void *connection, double until, bool batched) {
    struct end *end = connection;
    long sent = 0, done = 0;
    payload[0] = batched;
    for (;;) {
        long room = now_us() < until ? WINDOW - (sent - done) : 0;
        for (long i = 0; i < room; i++) {
            seal(end, payload, SMALL);
            if (!batched) flush(end);
        }
        flush(end);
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
