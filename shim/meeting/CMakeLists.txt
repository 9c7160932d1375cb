hbmshim_layer(hbmshim_meeting
  SOURCES doorbell.cpp neighbours.cpp order.cpp request.cpp roster.cpp seat.cpp standing.cpp turns.cpp waiter.cpp
  USES hbmshim_base)
