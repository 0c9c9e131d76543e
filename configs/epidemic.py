def slopes(t, y, transmission, recovery, population):
    susceptible, ill = y
    infections = transmission * susceptible * ill / population
    return [-infections, infections - recovery * ill]
