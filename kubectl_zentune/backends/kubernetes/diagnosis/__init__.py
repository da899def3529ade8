"""Says why a trial's pods do not start, or how they ended.

`obstacles` reads pods and warning events for what holds a trial up, and gives each cause the time for which
it is tolerated: a busy registry gets longer than a missing image. `startup` follows those over time, and ends
the trial once one is final, as when no node could ever take a pod. `kueue` reads why a suspended trial waits.
`exits` tells a crash from an eviction, which says nothing about the trial's settings.
"""
