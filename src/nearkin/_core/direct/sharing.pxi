# One direct search, in parts that threads can share. In each, a few packets of queries go through the rows together,
# a strip at a time.

cdef enum:
    PACKETS = 4  # that share the fetching of a strip
    ROWS_PER_VERIFIED = 8  # with more, parts share out the rows, though each must then verify its own k

cdef struct Span:
    Py_ssize_t start, end

cdef struct DirectPart:
    Span queries, rows
    Strips strips
    Packet[PACKETS] packets
    void* answers  # its `Answers`


cdef inline Span even_part(Span whole, Py_ssize_t unit, int part, int parts) noexcept:
    """One of nearly equal parts, which begin at whole units."""
    cdef Py_ssize_t units = (whole.end - whole.start + unit - 1) // unit
    return Span(
        whole.start + units * part // parts * unit, min(whole.start + units * (part + 1) // parts * unit, whole.end)
    )


cdef int64_t search_packet(
    Strips* s, const Packet* packet, Query* queries, double* points, Span rows, bint screens
) except -1 nogil:
    """Search the strip, whose keys have been made if it `screens`. Return the lanes that have collectors."""
    cdef const Job* job = s.job
    cdef Py_ssize_t padded = job.metric.padded, lane
    cdef uint32_t lanes = <uint32_t>first_bits(packet.size)
    cdef double* point
    if screens and packet.lanes == ACROSS and s.ranks:
        lanes = answer_by_rank(s, packet, points)
    for lane in range(packet.size if lanes or job.work != NULL else 0):
        if not lanes >> lane & 1:
            if job.work != NULL:
                job.work[packet.first + lane].screened += s.count
                job.work[packet.first + lane].verified += job.k
            continue
        if s.first == rows.start:
            point = points + 2 * lane * padded
            begin(job, queries + lane, packet.first + lane, point, point + padded, s.spare)
        if screens:
            queries[lane].screened += s.count
        else:
            verify_all(s, queries + lane)
    if screens and lanes:
        verify_strip(s, packet, queries, lanes)
    return lanes


@cython.final
cdef class DirectTask(Task):
    """`open` it, do its parts, and `close` it. `DirectSearch` explains `unchecked`."""
    cdef const Job* job
    cdef DirectPart* each
    cdef Memory memory
    cdef list answers  # of each part
    cdef bint screens, unchecked, by_rows, gave_up

    cdef int open(self, const Job* job, const int64_t* listed, Py_ssize_t count, Span queries, int parts) except -1:
        """For `count` rows, in up to so many parts."""
        cdef Py_ssize_t size = queries.end - queries.start, unit = LANES if size > parts * LANES else 1, at_once
        cdef bint is_one_strip = count <= MOST_KEYED and count * job.X.columns <= PACKET * STAGED_VALUES
        cdef DirectPart* part
        cdef Answers answers
        cdef int i
        self.job = job
        self.screens = has_single_screen(job.metric)
        self.by_rows = min(parts, count) > 1 and size <= (PACKET if is_one_strip else PACKETS * PACKET) and (
            count > ROWS_PER_VERIFIED * (size - 1) * (job.k or FEW)
        )
        self.parts = min(parts, count if self.by_rows else max(size, 1))
        self.memory, self.answers = Memory(), []
        self.each = <DirectPart*>self.memory.take(self.parts * sizeof(DirectPart))
        for i in range(self.parts):
            part = self.each + i
            part.queries = queries if self.by_rows else even_part(queries, unit, i, self.parts)
            part.rows = even_part(Span(0, count), 1, i, self.parts) if self.by_rows else Span(0, count)
            # One strip is fetched only once, however few queries meet it together.
            at_once = min(part.queries.end - part.queries.start, PACKET if is_one_strip else PACKETS * PACKET)
            answers = Answers(at_once)
            self.answers.append(answers)
            part.answers = <void*>answers
            part.strips.job = job
            part.strips.listed = listed
            part.strips.spare = self.memory.doubles((2 + 2 * at_once) * job.metric.padded)
            part.strips.length = MOST_KEYED
            part.strips.first = -1
            if self.screens:
                open_strips(
                    &part.strips, part.packets, self.memory, part.rows.end - part.rows.start,
                    part.queries.end - part.queries.start, at_once, not self.by_rows,
                )
        return 0

    cdef int do_part(self, int part) except -1 nogil:
        if not self.answer(self.each + part, <Answers>self.each[part].answers):
            self.gave_up = True
        return 0

    cdef bint answer(self, DirectPart* part, Answers answers) except -1 nogil:
        """False if it gave up, or was stopped."""
        cdef Strips* s = &part.strips
        cdef Packet* packets = part.packets
        cdef const Job* job = self.job
        cdef Py_ssize_t padded = job.metric.padded, start = part.queries.start, size, count, at, i
        cdef uint32_t[PACKETS] lanes
        while start < part.queries.end:
            size = min(answers.size, part.queries.end - start)
            count = (size + PACKET - 1) // PACKET
            at = part.rows.start
            while at < part.rows.end:
                if job.stop[0]:
                    return False
                if s.wants_units:
                    take_units(s)
                for i in range(count if at == part.rows.start or s.first < 0 else 0):
                    packets[i].first = start + i * PACKET
                    packets[i].size = min(PACKET, size - i * PACKET)
                    if self.screens:
                        take_packet(s, packets + i)
                take_strip(s, at, part.rows.end, self.screens)
                for i in range(count):
                    if self.screens:
                        make_keys(s, packets + i, part.rows.end)
                    if self.unchecked and s.overflowed:
                        return False
                    lanes[i] = <uint32_t>search_packet(
                        s, packets + i, answers.queries + i * PACKET, s.spare + 2 * (1 + i * PACKET) * padded,
                        part.rows, self.screens and not s.overflowed,
                    )
                at += s.count
            for i in range(0 if self.by_rows else count):
                while lanes[i]:
                    answers.deliver(job, answers.queries + i * PACKET + lowest_bit(lanes[i]))
                    lanes[i] &= lanes[i] - 1
            start += size
        return True

    cdef int close(self) except -1:
        """Where parts had different rows, the first takes over what the others found, and delivers it all."""
        cdef Answers first = self.answers[0], other
        cdef Py_ssize_t i
        for i in range(first.size if self.by_rows and not self.gave_up else 0):
            for other in self.answers[1:]:
                absorb(first.queries + i, other.queries + i)
            first.deliver(self.job, first.queries + i)
        return 0
