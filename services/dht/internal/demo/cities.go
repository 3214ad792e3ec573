package demo

import "github.com/opscast/opscast/services/dht/internal/places"

func city(country, region, name string, latitude, longitude float64) places.Place {
	return places.Place{Country: country, Region: region, City: name, Latitude: latitude, Longitude: longitude}
}

// cities are where the made-up peers live. The first get the most.
func cities() []places.Place {
	return []places.Place{
		city("BR", "São Paulo", "São Paulo", -23.6, -46.6),
		city("US", "New York", "New York", 40.7, -74.0),
		city("IN", "Maharashtra", "Mumbai", 19.1, 72.9),
		city("DE", "Berlin", "Berlin", 52.5, 13.4),
		city("JP", "Tokyo", "Tokyo", 35.7, 139.7),
		city("GB", "England", "London", 51.5, -0.1),
		city("US", "California", "Los Angeles", 34.1, -118.2),
		city("KR", "Seoul", "Seoul", 37.6, 127.0),
		city("SE", "Stockholm", "Stockholm", 59.3, 18.1),
		city("AU", "New South Wales", "Sydney", -33.9, 151.2),
		city("FR", "Île-de-France", "Paris", 48.9, 2.4),
		city("CA", "Ontario", "Toronto", 43.7, -79.4),
		city("NG", "Lagos", "Lagos", 6.5, 3.4),
		city("US", "California", "San Francisco", 37.8, -122.4),
		city("ID", "Jakarta", "Jakarta", -6.2, 106.8),
		city("MX", "Mexico City", "Mexico City", 19.4, -99.1),
		city("IN", "Karnataka", "Bengaluru", 13.0, 77.6),
		city("ES", "Madrid", "Madrid", 40.4, -3.7),
		city("CN", "Shanghai", "Shanghai", 31.2, 121.5),
		city("AR", "Buenos Aires", "Buenos Aires", -34.6, -58.4),
		city("TR", "Istanbul", "Istanbul", 41.0, 29.0),
		city("ZA", "Western Cape", "Cape Town", -33.9, 18.4),
		city("PL", "Mazovia", "Warsaw", 52.2, 21.0),
		city("US", "Illinois", "Chicago", 41.9, -87.6),
		city("EG", "Cairo", "Cairo", 30.0, 31.2),
		city("IT", "Lombardy", "Milan", 45.5, 9.2),
		city("KE", "Nairobi", "Nairobi", -1.3, 36.8),
		city("CO", "Bogotá", "Bogotá", 4.7, -74.1),
		city("TH", "Bangkok", "Bangkok", 13.8, 100.5),
		city("KZ", "Almaty", "Almaty", 43.2, 76.9),
		city("CL", "Santiago", "Santiago", -33.4, -70.7),
		city("NZ", "Auckland", "Auckland", -36.8, 174.8),
	}
}
